# Compresses the idle memory of every workload in a namespace, and lowers its requests by what that frees.
# `trimtab-agent doctor` says whether a board can do it.
apiVersion: trimtab.dev/v1alpha1
kind: WorkloadPolicy
metadata: {name: offload}
spec:
  mode: Enforce
  allow: [Resize, Offload]
