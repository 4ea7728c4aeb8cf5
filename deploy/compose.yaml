# Heartwood's five services, each in a container, with Redis, Prometheus and Grafana.
# `npm run dev:compose` makes the secrets and brings it up. See docs/how-to/deployment.md.
name: heartwood

x-heartwood: &heartwood
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  secrets: [token]
  environment:
    HEARTWOOD_BIND: 0.0.0.0
    # The network is this project's own, and the ports are published on the host's loopback only.
    HEARTWOOD_INSECURE: "true"
    HEARTWOOD_PEERS: >-
      supervisor=supervisor heartbeat-collector=heartbeat-collector restart-manager=restart-manager
      pool-manager=pool-manager gateway=gateway
    HEARTWOOD_SECRET_FILE: /run/secrets/token
    HEARTWOOD_SOCKET: /run/heartwood/router.sock

x-health: &health
  interval: 15s
  timeout: 10s
  retries: 3
  start_period: 30s

services:
  # The children live in this container, so it needs an image with whatever they run.
  supervisor:
    <<: *heartwood
    command: [service, supervisor]
    secrets: [token, redis.env]
    healthcheck: {<<: *health, test: [CMD, heartwood, service, supervisor, --check]}
    ports: ["127.0.0.1:7701:7701"]
    volumes:
      - ${HEARTWOOD_APP:-./app}:/srv/app:ro
      - supervisor:/var/lib/heartwood
      - socket:/run/heartwood
    # Any order of starting works. This is so that it stops first, while the pools can still drain.
    depends_on: [heartbeat-collector, restart-manager, pool-manager, gateway]
    # Longer than shutdown.timeout.
    stop_grace_period: 90s

  heartbeat-collector:
    <<: *heartwood
    command: [service, heartbeat-collector]
    healthcheck: {<<: *health, test: [CMD, heartwood, service, heartbeat-collector, --check]}
    ports: ["127.0.0.1:7702:7702"]
    volumes: ["heartbeat-collector:/var/lib/heartwood"]

  restart-manager:
    <<: *heartwood
    command: [service, restart-manager]
    healthcheck: {<<: *health, test: [CMD, heartwood, service, restart-manager, --check]}
    ports: ["127.0.0.1:7703:7703"]
    volumes: ["restart-manager:/var/lib/heartwood"]

  pool-manager:
    <<: *heartwood
    command: [service, pool-manager]
    healthcheck: {<<: *health, test: [CMD, heartwood, service, pool-manager, --check]}
    ports: ["127.0.0.1:7704:7704"]
    volumes: ["pool-manager:/var/lib/heartwood"]
    depends_on: [redis]

  gateway:
    <<: *heartwood
    command: [service, gateway]
    healthcheck: {<<: *health, test: [CMD, heartwood, service, gateway, --check]}
    ports: ["127.0.0.1:7700:7700", "127.0.0.1:7705:7705"]
    volumes: ["gateway:/var/lib/heartwood", "socket:/run/heartwood"]

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    # An accepted task must be on disk, and must never be evicted.
    command:
      [redis-server, /run/secrets/redis.conf, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    secrets: [redis.conf]
    healthcheck:
      <<: *health
      test: [CMD, sh, -c, "REDISCLI_AUTH=`cut -d ' ' -f 2 /run/secrets/redis.conf` redis-cli -e ping"]
    volumes: ["redis:/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/srv/prometheus/compose.yml]
    healthcheck: {<<: *health, test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/healthy"]}
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/srv/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    secrets: [grafana-password]
    healthcheck: {<<: *health, test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/heartwood.json:/srv/dashboards/heartwood.json:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]

secrets:
  token: {file: ./secrets/token}
  grafana-password: {file: ./secrets/grafana-password}
  redis.conf: {file: ./secrets/redis.conf}
  redis.env: {file: ./secrets/redis.env}

volumes:
  supervisor:
  heartbeat-collector:
  restart-manager:
  pool-manager:
  gateway:
  socket:
  redis:
  prometheus:
  grafana:
