# Keeps a fifth of each Pi's CPU free for the system, also while the node is offline.
apiVersion: trimtab.dev/v1alpha1
kind: NodePolicy
metadata:
  name: pi-quota
spec:
  nodeSelector:
    matchLabels: {board: pi4}
  mode: Enforce
  quota:
    cpu: {ofCapacity: 0.8}
    memory: {limit: 6Gi}
