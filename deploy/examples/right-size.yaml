# Right-sizes the requests of every workload in the namespace, and rescues pods that outgrow their memory limit.
apiVersion: trimtab.dev/v1alpha1
kind: WorkloadPolicy
metadata:
  name: right-size
spec:
  mode: Enforce
  exclude:
    - {kind: StatefulSet, name: db}
