# A small plant through one day. Try: trimtab plan -f day.yaml --chart plan.svg
sites:
  - {name: plant, latency: 6ms}
  - {name: office, latency: 40ms}
periods:
  - {name: morning, hours: 6}
  - {name: afternoon, hours: 6}
  - {name: evening, hours: 4}
  - {name: night, hours: 8}
spare: 10%
nodes:
  - {name: pi-1, cpu: 4, memory: 8Gi, watts: 6, site: plant, alwaysOn: true}
  - {name: pi-2, cpu: 4, memory: 8Gi, watts: 6, site: plant, dedicatedTo: {morning: acme, afternoon: acme}}
  - {name: pi-3, cpu: 4, memory: 4Gi, watts: 5.5, site: plant}
  - {name: jetson, cpu: 6, memory: 16Gi, watts: 15, site: plant}
  - {name: nuc, cpu: 8, memory: 32Gi, watts: 28, site: office}
pods:
  - {name: broker, cpu: 500m, memory: 512Mi}
  - {name: historian, cpu: 1, memory: 3Gi}
  - {name: web-0, cpu: 500m, memory: 512Mi, apart: web, movable: true}
  - {name: web-1, cpu: 500m, memory: 512Mi, apart: web, movable: true, periods: [morning, afternoon, evening]}
  - {name: vision, cpu: 5, memory: 10Gi, latency: {hard: 30ms}, periods: [morning, afternoon]}
  - {name: ledger, cpu: 2, memory: 4Gi, tenant: acme, shared: false, periods: [morning, afternoon]}
  - {name: reports, cpu: 1500m, memory: 2Gi, tenant: acme, movable: true, periods: [afternoon, evening]}
  - {name: backup, cpu: 2, memory: 1Gi, duration: 3h, periods: [evening, night]}
