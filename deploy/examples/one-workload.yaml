# Hands over one workload's memory limit too, within bounds, and leaves its proxy alone.
apiVersion: trimtab.dev/v1alpha1
kind: WorkloadPolicy
metadata:
  name: cart
spec:
  target: {kind: Deployment, name: cart}
  mode: Enforce
  manage:
    memory: RequestsAndLimits
    containers:
      - {name: proxy, cpu: "Off", memory: "Off"}
  bounds:
    cpu: {min: 50m}
    memory: {min: 32Mi, max: 2Gi}
