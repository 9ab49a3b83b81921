apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: stream-maha
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-maha
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
