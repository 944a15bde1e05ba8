# Two namespaces, each with a pod that holds 50 MiB. docs/policies.md says how to replay the conflict.
apiVersion: v1
kind: Namespace
metadata:
  name: conflicts-1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: consumer-app
  namespace: conflicts-1
spec:
  selector:
    matchLabels: {app: consumer-app}
  template:
    metadata:
      labels: {app: consumer-app}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: busybox:1.37
          command: [sh, -c, "dd if=/dev/zero bs=50M count=1 | sleep 2000000000"]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Namespace
metadata:
  name: conflicts-2
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: consumer-app
  namespace: conflicts-2
spec:
  selector:
    matchLabels: {app: consumer-app}
  template:
    metadata:
      labels: {app: consumer-app}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: busybox:1.37
          command: [sh, -c, "dd if=/dev/zero bs=50M count=1 | sleep 2000000000"]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 1Gi}
