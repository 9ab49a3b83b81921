# `stream-maha init` writes these sections from a sample of your topic.
kafka:
  bootstrap_servers: kafka:9092
  topic: events
  group_id: stream-maha
events:
  features: [cpu, memory, latency_ms]
  entity: host
  max_entities: 100000  # for each partition; `stream-maha check` estimates the memory
log:
  format: json
