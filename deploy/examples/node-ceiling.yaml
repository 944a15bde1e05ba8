# Keeps each Pi at 70 °C or below by throttling its pods, also while the node is offline.
apiVersion: trimtab.dev/v1alpha1
kind: NodePolicy
metadata:
  name: pi-ceiling
spec:
  nodeSelector:
    matchLabels: {board: pi4}
  mode: Enforce
  ceiling: {temperature: 70}
