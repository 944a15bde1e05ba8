# Google's Online Boutique. Its Redis has one replica, so it is left out.
# Service times are assumptions. Try it: trimtab simulate scaling --env THIS_FILE --strategy maddpg
apiVersion: trimtab.dev/v1alpha1
kind: ServiceGraph
metadata:
  name: boutique
spec:
  mode: Advise
  latency: {goal: 250ms}
  services:
    - name: frontend
      maxReplicas: 20
      serviceTime: 15ms
      calls:
        - {service: productcatalogservice}
        - {service: currencyservice}
        - {service: cartservice}
        - {service: recommendationservice, ratio: 0.5}
        - {service: shippingservice, ratio: 0.2}
        - {service: checkoutservice, ratio: 0.1}
        - {service: adservice, ratio: 0.5}
    - name: checkoutservice
      maxReplicas: 5
      serviceTime: 20ms
      calls:
        - {service: cartservice}
        - {service: productcatalogservice}
        - {service: currencyservice}
        - {service: shippingservice}
        - {service: paymentservice}
        - {service: emailservice}
    - name: recommendationservice
      maxReplicas: 10
      serviceTime: 10ms
      calls:
        - {service: productcatalogservice}
    - {name: productcatalogservice, maxReplicas: 10, serviceTime: 4ms}
    - {name: currencyservice, maxReplicas: 10, serviceTime: 4ms}
    - {name: cartservice, maxReplicas: 10, serviceTime: 5ms}
    - {name: shippingservice, maxReplicas: 5, serviceTime: 4ms}
    - {name: paymentservice, maxReplicas: 5, serviceTime: 8ms}
    - {name: emailservice, maxReplicas: 5, serviceTime: 10ms}
    - {name: adservice, maxReplicas: 10, serviceTime: 8ms}
