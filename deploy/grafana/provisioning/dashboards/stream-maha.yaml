apiVersion: 1
providers:
  - name: stream-maha
    folder: stream-maha
    type: file
    options:
      path: /etc/grafana/dashboards
