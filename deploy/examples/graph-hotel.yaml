# The hotel reservation of DeathStarBench.
# Service times are assumptions. Try it: trimtab simulate scaling --env THIS_FILE --strategy maddpg
apiVersion: trimtab.dev/v1alpha1
kind: ServiceGraph
metadata:
  name: hotel
spec:
  mode: Advise
  latency: {goal: 250ms}
  services:
    - name: frontend
      maxReplicas: 16
      serviceTime: 8ms
      calls:
        - {service: search, ratio: 0.6}
        - {service: reservation, ratio: 0.6}
        - {service: profile}
        - {service: recommendation, ratio: 0.4}
        - {service: user, ratio: 0.05}
    - name: search
      maxReplicas: 10
      serviceTime: 8ms
      calls:
        - {service: geo}
        - {service: rate}
    - {name: reservation, maxReplicas: 16, serviceTime: 12ms}
    - {name: profile, maxReplicas: 10, serviceTime: 5ms}
    - {name: recommendation, maxReplicas: 6, serviceTime: 5ms}
    - {name: user, maxReplicas: 3, serviceTime: 3ms}
    - {name: geo, maxReplicas: 6, serviceTime: 4ms}
    - {name: rate, maxReplicas: 12, serviceTime: 10ms}
