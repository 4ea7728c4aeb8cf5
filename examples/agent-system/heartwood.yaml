# An agent system in three groups, one for each strategy. Every program is a stand-in for your own.
require_owner: true
heartbeat: { interval: 2s, timeout: 10s, check_interval: 2s }
restart: { max_restarts: 5, max_restart_window: 300, backoff_base: 2, max_backoff: 300 }
shutdown: { timeout: 60, task_drain_timeout: 30, sigkill_timeout: 10 }

supervision:
  root_supervisor: { max_restarts: 10, time_window: 60 }
  strategies:
    core: { type: one_for_one, max_restarts: 5 }
    agent: { type: rest_for_one, max_restarts: 3 }
    service: { type: one_for_all, max_restarts: 5 }

# Each program is ready at its first heartbeat, and is restarted when they stop.
x-beating: &beating { ready: heartbeat, heartbeat: true }

children:
  # A manager that fails restarts alone.
  core:
    strategy: core
    owner: team-core
    children:
      config_manager: &manager { <<: *beating, command: [node, programs/manager.js] }
      identity_manager: *manager
      user_manager: *manager
      soul_manager: *manager

  # A loop that fails restarts with all that come after it.
  agent:
    strategy: agent
    owner: team-agents
    # All the loops together. The short window lets you watch them rest and come back.
    spend: { usd: { max: 5, per: 2m } }
    children:
      agent_loop_1: &loop
        <<: *beating
        command: [node, programs/agent-loop.js]
        restart: transient
        progress: { tasks: true, timeout: 90s }
        rest: { log: "^usage limit reached", for: 30s }
        hooks: { check: [node, --check, programs/agent-loop.js] }
      agent_loop_2: *loop
      agent_loop_3: *loop
      agent_loop_4: *loop
      agent_loop_5: *loop
      agent_loop_6: *loop
      agent_loop_7: *loop
      agent_loop_8: *loop
      agent_loop_9: *loop
      agent_loop_10: *loop
      agent_loop_11: *loop
      agent_loop_12: *loop
      agent_loop_13: *loop
      agent_loop_14: *loop
      agent_loop_15: *loop
      cron_scheduler: { <<: *beating, command: [node, programs/cron-scheduler.js] }
      state_manager: { <<: *beating, command: [node, programs/state-manager.js] }

  # When one service fails, all five restart.
  service:
    strategy: service
    owner: team-services
    children:
      gmail_service: &service { <<: *beating, command: [node, programs/service.js] }
      browser_service: *service
      tts_service: *service
      stt_service: *service
      twilio_service: *service

worker_pools:
  agent_loops:
    pool_type: prefork
    module: tasks/think.js
    min_workers: 1
    max_workers: 2
    spend: { tokens: { max: 2000000, per: 1h } }
    owner: team-agents
  io_workers: { pool_type: thread, module: tasks/files.js, min_workers: 1, max_workers: 4, owner: team-core }
  async_workers: { pool_type: async, module: tasks/network.js, max_concurrency: 1000, owner: team-services }
  # It has no worker until there is an incident.
  fixers: { module: tasks/fix.js, min_workers: 0, max_workers: 1, owner: team-core }

jobs:
  digest:
    command: [node, programs/digest.js]
    schedule: "*/20 * * * * *"
    timeout: 15s
    owner: team-agents
  reindex: { command: [node, programs/reindex.js], timeout: 15s, owner: team-core }

incidents:
  sinks: [{ pool: fixers, task: fix }]
