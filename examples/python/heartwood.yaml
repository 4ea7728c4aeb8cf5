children:
  librarian:
    command: [python3, librarian.py]
    ready: heartbeat
    heartbeat: {timeout: 30s}

worker_pools:
  words:
    module: ./tasks.py
    min_workers: 1
    max_workers: 4

jobs:
  motto:
    schedule: "@daily"
    task: {pool: words, name: count, data: {text: "let it crash, let it restart"}}
