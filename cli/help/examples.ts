/** For each command, what its examples do and what to type. The first is the commonest use. */
export const EXAMPLES: Readonly<Record<string, Readonly<Record<string, string>>>> = {
  "": {
    "Supervise one program, with no config": "heartwood add web -- node server.js",
    "Write a config, run it in the background, and look at it":
      "heartwood init && heartwood up -d && heartwood status",
    "See a command's flags and examples": "heartwood logs --help",
  },
  init: { "Write heartwood.yaml in this folder": "heartwood init" },
  up: {
    "Run the nearest heartwood.yaml until Ctrl-C": "heartwood up",
    "Run another config in the background": "heartwood up -d -f staging.yaml",
    "Lay this machine's settings over the config": "heartwood up -d -f heartwood.yaml -f production.yaml",
  },
  status: {
    "Show everything": "heartwood status",
    "Keep one subtree on the screen": "heartwood status app --watch",
    "Get a pid in a script": "heartwood status web --json | jq '.children[0].pid'",
  },
  logs: {
    "Follow every child": "heartwood logs -f",
    "Search one child's last hour": "heartwood logs app/loop --since 1h -i --grep 'error|timeout'",
    "See what led up to a moment": "heartwood logs app/loop --until 2026-03-01T03:12 -n 50",
  },
  down: { "Stop everything": "heartwood down", "Cut a slow shutdown short": "heartwood down --kill" },
  start: { "Try a failed child again now": "heartwood start app/loop" },
  stop: {
    "Stop one replica": "heartwood stop app/loop.3",
    "Let a child rest, and start again by itself": "heartwood stop agent --for 2h",
    "Stop every child, and leave Heartwood running": "heartwood stop /",
  },
  restart: {
    "Restart a child": "heartwood restart web",
    "Restart two, and do not wait for them": "heartwood restart web worker --no-wait",
    "Keep the other replicas serving meanwhile": "heartwood restart --rolling app/loop",
  },
  reload: {
    "See what an edit would change": "heartwood reload --dry-run",
    "Apply it": "heartwood reload",
  },
  add: {
    "Supervise a program that is not in the config": "heartwood add web -- node server.js",
    "Hold its port through restarts, and set PORT": "heartwood add web --listen 8080 -- node server.js",
    "Wait until it listens": "heartwood add web -e PORT=8080 --set 'ready={tcp: 8080}' -- npm start",
  },
  remove: { "Undo `heartwood add web`": "heartwood remove web" },
  scale: { "Run eight replicas": "heartwood scale app/loop 8" },
  signal: { "Have a server read its own config again": "heartwood signal proxy HUP" },
  send: {
    "Ask a child to do something, and print its reply": "heartwood send app/loop.1 summarise topic=news",
  },
  attach: {
    "Work in a child's terminal, until Ctrl-]": "heartwood attach coder",
    "Only watch it": "heartwood attach coder --read-only",
    "As the command of an MCP server": "heartwood attach memory --file /srv/agents/heartwood.yaml",
  },
  screen: {
    "See what a child's terminal shows": "heartwood screen coder",
    "With what has scrolled off": "heartwood screen coder --history 200",
  },
  keys: {
    "Type a line": "heartwood keys coder 'run the tests' --enter",
    "Interrupt it": "heartwood keys coder --key C-c",
    "Choose from a menu": "heartwood keys coder --key Down --key Down --enter",
  },
  ls: { "See all that you run on this machine": "heartwood ls" },
  export: {
    "Turn what you have added into a config": "heartwood export > heartwood.yaml",
    "See what several files add up to": "heartwood export",
  },
  check: {
    "See what is wrong now": "heartwood check",
    "Have a script ask about one subtree": "heartwood check app --json | jq -r '.problems[].text'",
  },
  why: {
    "Find out why a child is not running": "heartwood why app/loop.3",
    "Look at an earlier run": "heartwood why app/loop.3 --run 41",
  },
  spend: {
    "See how near each spending limit is": "heartwood spend",
    "Let an agent that has reached its limit go on": "heartwood spend agents --reset",
  },
  events: {
    "See what happened overnight": "heartwood events --since 12h",
    "See one subtree's events in a period": "heartwood events app --since 9h --until 6h",
    "Follow along": "heartwood events -f",
  },
  incidents: { "See what needs someone now": "heartwood incidents --open" },
  sinks: {
    "See whether alerts get through": "heartwood sinks",
    "Prove that they reach your phone": "heartwood sinks --test",
  },
  ack: { "Stop the reminders while you work on it": 'heartwood ack db --note "restoring the backup"' },
  mute: { "Keep planned work from waking anyone": 'heartwood mute db --for 2h --note "upgrade"' },
  unmute: { "End that mute early": "heartwood unmute db" },
  mcp: {
    "As the command of an MCP server that only reads": "heartwood mcp --file /srv/agents/heartwood.yaml",
    "Let the agent restart, start and stop children too": "heartwood mcp --allow-changes",
  },
  sweep: {
    "Show the warnings and failures": "heartwood sweep",
    "Show every verdict of a subtree": "heartwood sweep app",
  },
  dashboard: {
    "Open it": "heartwood dashboard",
    "Make a link for someone who may only look": "heartwood dashboard --read-only --no-open",
  },
  doctor: { "Check this machine, whether Heartwood runs or not": "heartwood doctor" },
  task: {
    "Run the function `embed` in the pool `texts`": `heartwood task submit texts embed --data '"hello"' --wait`,
  },
  "task submit": {
    "Run one task, and print its result": `heartwood task submit texts embed --data '{"text": "hello"}' --wait`,
    "Run one for each line of a file": "heartwood task submit texts embed --from in.jsonl --wait > out.jsonl",
  },
  "task get": { "Show a task by the id that `task submit` printed": 'heartwood task get "$id"' },
  "task wait": { "Collect two results": 'heartwood task wait "$first" "$second"' },
  "task cancel": {
    "Call a task off": 'heartwood task cancel "$id"',
    "Empty a pool's queue": "heartwood task cancel --pool texts --all",
  },
  "task retry": {
    "Give a dead task new attempts": 'heartwood task retry "$id"',
    "Retry every dead `embed` task": "heartwood task retry --pool texts --all --name embed",
  },
  "task discard": {
    "Give up on a dead task": 'heartwood task discard "$id"',
    "End the report of tasks that Redis lost": "heartwood task discard --pool texts --lost",
  },
  "task move": {
    "Take the queue along after renaming a pool": "heartwood task move --pool texts --all --to documents",
  },
  "task list": { "List the tasks that ran out of attempts": "heartwood task list texts --state dead" },
  pools: { "See how deep the queues are": "heartwood pools" },
  jobs: { "See when each job is due": "heartwood jobs", "See one job's runs": "heartwood jobs digest" },
  job: { "Run a job now": "heartwood job run digest" },
  "job run": { "Run a job now, and wait for its end": "heartwood job run digest --wait" },
  validate: { "Check a config before it is deployed": "heartwood validate -f staging.yaml" },
  import: { "Come from PM2": "heartwood import ecosystem.config.js > heartwood.yaml" },
  token: {
    "Make a token for a monitor": "heartwood token --name grafana --read-only",
    "Make one for a worker on another machine": "heartwood token --name gpu-1 --pool texts --expires 30d",
    "Take one back": "heartwood token --revoke gpu-1",
  },
  tokens: { "See which tokens are still in use": "heartwood tokens" },
  "rotate-secret": {
    "After the secret or a token with no name has leaked": "heartwood rotate-secret",
    "When the services run apart": "heartwood rotate-secret --secret-file /run/secrets/heartwood",
  },
  backup: {
    "Keep the tasks, incidents and added children as they are now": "heartwood backup ~/backups/monday",
  },
  startup: { "Print a unit for your own account, and how to install it": "heartwood startup --user" },
  upgrade: { "After installing a new version": "heartwood upgrade" },
  service: {
    "Run the gateway by itself": "heartwood service gateway --secret-file /run/secrets/heartwood",
    "Ask whether it is serving": "heartwood service gateway --check",
  },
  completion: {
    "bash, in ~/.bashrc": 'eval "$(heartwood completion bash)"',
    "zsh, in ~/.zshrc after compinit": 'eval "$(heartwood completion zsh)"',
    "fish, once": "heartwood completion fish > ~/.config/fish/completions/heartwood.fish",
    "PowerShell, in $PROFILE": "heartwood completion powershell | Out-String | Invoke-Expression",
  },
};
