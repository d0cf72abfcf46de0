apiVersion: 1
providers:
  - name: awoe
    type: file
    options:
      path: /etc/grafana/dashboards
