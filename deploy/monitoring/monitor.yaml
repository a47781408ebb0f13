apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: pivot
  namespace: pivot
  labels: {app.kubernetes.io/name: pivot}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: pivot}
  endpoints:
    - {port: http, path: /metrics, interval: 15s}
