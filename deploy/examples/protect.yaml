# Keeps every node from running out of memory. It resizes nothing.
apiVersion: trimtab.dev/v1alpha1
kind: NodePolicy
metadata:
  name: protect
spec:
  mode: Enforce
  protect: {}
