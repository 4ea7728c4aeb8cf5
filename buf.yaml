version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore:
    # Its package, names and numbers are fixed by programs that already speak it.
    - proto/openclaw/ipc/ipc_messages.proto
breaking:
  use:
    - FILE
