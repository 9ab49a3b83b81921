# For the Compose stack.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: stream-maha
    dns_sd_configs:  # finds every replica of `docker compose up --scale detector=3`
      - names: [detector]
        type: A
        port: 9464
