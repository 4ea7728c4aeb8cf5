# Children start in this order, each once the one before is ready, and stop in reverse.
children:
  app:
    # If web fails, worker restarts with it. If worker fails, it restarts alone.
    strategy: rest_for_one
    children:
      web:
        command: [node, web.js]
        env: { PORT: "${QUICKSTART_PORT:-8787}" }
        ready: { log: "^Listening" }
        health: { http: "http://127.0.0.1:${PORT}/health", interval: 5s }
      worker:
        command: [node, worker.js]
        ready: heartbeat
        heartbeat: { timeout: 5s }
  welcome:
    # A set-up step: it runs once, and is done when it exits with 0.
    command: [node, welcome.js]
    ready: exit

worker_pools:
  hash:
    module: ./tasks.js
    min_workers: 1
    max_workers: 4
