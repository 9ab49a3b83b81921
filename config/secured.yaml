# A secured cluster with Avro, Protobuf or JSON Schema events (needs the `registry` extra).
kafka:
  bootstrap_servers: [kafka-1:9093, kafka-2:9093]
  topic: events
  tls:
    ca_file: /etc/stream-maha/ca.pem                # omit to trust the system's authorities
  sasl:
    mechanism: SCRAM-SHA-512
    username: stream-maha
    password_file: /etc/stream-maha/kafka-password  # or set STREAM_MAHA_KAFKA__SASL__PASSWORD

registry:
  url: https://schema-registry:8081
  ca_file: /etc/stream-maha/ca.pem

state:
  directory: /var/lib/stream-maha   # for those who may not create a topic; all workers must share it
  interval: 1m

events:
  features: [cpu, memory, latency_ms]
  entity: host

log:
  format: json
