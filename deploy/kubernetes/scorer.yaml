apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamgrad-scorer
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: scorer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: scorer}
    spec:
      containers:
        - name: streamgrad
          args:
            - score
            - --config=/etc/streamgrad/pipeline.toml
            - --from=shipping # your events, which need no label
            - --to=shipping-predictions
            - --metrics-host=0.0.0.0
            - --metrics-port=9464
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
