apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamgrad-worker
spec:
  # autoscaling.yaml sets the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: streamgrad
          args:
            - worker
            - --config=/etc/streamgrad/pipeline.toml
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
