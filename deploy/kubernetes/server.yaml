apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamgrad-server
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: server}
    spec:
      containers:
        - name: streamgrad
          args:
            - serve
            - --config=/etc/streamgrad/pipeline.toml
            - --host=0.0.0.0
            - --port=9464
          env:
            - name: STREAMGRAD_TOKEN
              valueFrom:
                secretKeyRef: {name: streamgrad-server, key: token}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
