# Services whose normal depends on the hour, the weekday and the load.
kafka:
  topic: service-metrics

events:
  features: [latency_ms, errors, cpu]
  context: [requests]               # never blamed itself: finds "slow for this load"
  entity: service
  time: ts

detector:
  season: [1d, 7d]                  # finds "high for 3 a.m."
  timezone: Europe/Berlin           # the clock that the users live by
  smoothing: 0.2                    # adds up small shifts that last
  direction: {latency_ms: up, errors: up}
  min_change: {latency_ms: 20}      # in the feature's own unit

alerts:
  silence: 30m                      # an incident closes when its service sends nothing for this long
