apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamgrad-join
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: join}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: join}
    spec:
      containers:
        - name: streamgrad
          args:
            - join
            - --config=/etc/streamgrad/pipeline.toml
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
