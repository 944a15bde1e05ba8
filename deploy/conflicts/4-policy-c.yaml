# In another namespace, so it conflicts with neither.
apiVersion: trimtab.dev/v1alpha1
kind: WorkloadPolicy
metadata:
  name: c
  namespace: conflicts-2
spec:
  mode: Enforce
  quota:
    memory: {limit: 12Gi}
