apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamgrad-reducer
spec:
  replicas: 2 # one merges, and one stands by
  selector:
    matchLabels: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: reducer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: reducer}
    spec:
      containers:
        - name: streamgrad
          args:
            - reducer
            - --config=/etc/streamgrad/pipeline.toml
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
