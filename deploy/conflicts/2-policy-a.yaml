# Sets the memory of every pod in the namespace.
apiVersion: trimtab.dev/v1alpha1
kind: WorkloadPolicy
metadata:
  name: a
  namespace: conflicts-1
spec:
  mode: Enforce
  quota:
    memory: {limit: 6Gi}
