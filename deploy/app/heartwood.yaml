# What the compose file runs unless HEARTWOOD_APP names a folder of your own.
children:
  producer:
    command: [node, producer.mjs]
    ready: heartbeat

worker_pools:
  hashes:
    module: ./tasks.mjs
    env_file: /run/secrets/redis.env
    queue: redis://:${REDIS_PASSWORD}@redis:6379
    min_workers: 1
    max_workers: 4
