# A sample route. The receivers are empty, so alerts show in Alertmanager's own page until you fill them in.
route:
  receiver: tickets
  group_by: [alertname, group]  # a fault across the fleet is one page, which lists the entities
  group_wait: 15s  # keep it well under metrics.linger, or a short incident resolves before it is sent
  group_interval: 30s  # so too this, for a short incident that joins a page already sent
  repeat_interval: 4h
  routes:
    - matchers: [severity="critical"]
      receiver: pager

inhibit_rules:
  - source_matchers: [alertname=~"StreamMahaDown|StreamMahaStalled"]
    target_matchers: [alertname=~"StreamMahaWorkerDown|StreamMahaLagGrowing|StreamMahaSnapshotsFailing"]
    equal: [group]

receivers:
  - name: pager  # add pagerduty_configs, opsgenie_configs or webhook_configs
  - name: tickets  # add slack_configs or email_configs
