# The demo's fleet, through a real broker. In three terminals:
#   make broker
#   stream-maha demo --to-kafka 127.0.0.1:9092
#   stream-maha run --config config/fleet.yaml
# The events carry simulated time, which runs at 20 minutes a second.
kafka:
  bootstrap_servers: 127.0.0.1:9092
  topic: fleet
  group_id: fleet
  alerts_topic: fleet-alerts

events:
  features: [cpu, memory, requests, latency_ms, network_mbps]
  entity: host
  time: ts
