# For the Prometheus operator.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: trimtab
  namespace: trimtab-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab-learner}
  endpoints:
    - port: api
      interval: 60s
      honorLabels: true
      authorization:
        credentials: {name: trimtab-learner, key: token}
