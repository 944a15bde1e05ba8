# Cuts a workload's CPU by 15%, in whichever allowed way does the least harm, and takes that back if it slows by over a fifth.
apiVersion: trimtab.dev/v1alpha1
kind: WorkloadPolicy
metadata:
  name: cart-cut
spec:
  target: {kind: Deployment, name: cart}
  mode: Enforce
  allow: [Resize, Scale]
  quota:
    cpu: {ofUsage: 0.85}
  latency:
    maxIncrease: 0.2
    probe: {port: 8080, path: /}
