# Runs within 10 ms of the user `office` if it can, and never past 30 ms. The policy lets it move when that changes.
apiVersion: apps/v1
kind: Deployment
metadata: {name: kiosk}
spec:
  selector:
    matchLabels: {app: kiosk}
  template:
    metadata:
      labels: {app: kiosk}
      annotations:
        trimtab.dev/user: office
        trimtab.dev/latency-soft: 10ms
        trimtab.dev/latency-hard: 30ms
    spec:
      containers:
        - name: app
          image: nginx
          resources:
            requests: {cpu: 100m, memory: 64Mi}
---
apiVersion: trimtab.dev/v1alpha1
kind: WorkloadPolicy
metadata: {name: kiosk}
spec:
  target: {kind: Deployment, name: kiosk}
  mode: Enforce
  allow: [Resize, Move]
