# Asks for another amount for one of those workloads. It is newer than policy a, so it is Disabled until a goes.
apiVersion: trimtab.dev/v1alpha1
kind: WorkloadPolicy
metadata:
  name: b
  namespace: conflicts-1
spec:
  target: {kind: Deployment, name: consumer-app}
  mode: Enforce
  quota:
    memory: {limit: 8Gi}
