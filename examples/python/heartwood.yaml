children:
  librarian:
    command: [python3, librarian.py]
    ready: heartbeat
    heartbeat: {timeout: 30s}

worker_pools:
  words:
    exec: [python3, count_words.py]
    min_workers: 1
    max_workers: 4
