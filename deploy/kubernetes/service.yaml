apiVersion: v1
kind: Service
metadata:
  name: streamgrad
spec:
  selector: {app.kubernetes.io/name: streamgrad, app.kubernetes.io/component: server}
  ports:
    - {name: http, port: 80, targetPort: http}
