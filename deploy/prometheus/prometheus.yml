# Scrapes one Heartwood at the default base port, 7700. For another base, move each port by as much.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: heartwood
    static_configs:
      - {targets: ["127.0.0.1:7700"], labels: {component: gateway}}
      - {targets: ["127.0.0.1:7711"], labels: {component: supervisor}}
      - {targets: ["127.0.0.1:7712"], labels: {component: heartbeat-collector}}
      - {targets: ["127.0.0.1:7713"], labels: {component: restart-manager}}
      - {targets: ["127.0.0.1:7714"], labels: {component: pool-manager}}
