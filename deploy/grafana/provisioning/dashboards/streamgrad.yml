apiVersion: 1
providers:
  - name: streamgrad
    type: file
    folder: streamgrad
    options:
      path: /etc/grafana/dashboards
