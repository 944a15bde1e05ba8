# Lets the scheduler ask Trimtab where pods go. The steps are in README.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /var/lib/rancher/k3s/server/cred/scheduler.kubeconfig
# Above 100 nodes it would show Trimtab only some of them.
percentageOfNodesToScore: 100
extenders:
  # The chart's extender.clusterIP and extender.secret. This scheduler runs on the host, without cluster DNS.
  - urlPrefix: http://10.43.0.84:8444/SECRET
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    # One point of Trimtab's then outweighs all of the scheduler's own scores.
    weight: 200
    nodeCacheCapable: true
    # Pods are scheduled without it while the learner is down.
    ignorable: true
    httpTimeout: 2s
