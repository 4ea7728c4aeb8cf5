// Each operation on a shared queue is one Lua script, and so atomic. prelude.ts describes the keys.
import { BATCH_BYTES } from "../../../../lib/tasks/limits.ts";
import { STEP_ASIDE_MS } from "../../core/attempts.ts";
import { REQUEST_MEMORY_MS } from "../store.ts";
import { NEEDS_UPGRADE, PRELUDE } from "./prelude.ts";
import { UPGRADE } from "./upgrade.ts";

/** A host that has not renewed a lease for this long has lost it. */
export const LOCK_MS = 8000;
/** Bounds how long one script holds Redis. */
export const TASKS_AT_ONCE = 1000;
/** A host that has workers says so this often, and counts as gone after three times as long. */
const SERVING_MS = 5000;
/** No other host starts a task for this long after its host last said that an aborted copy may still be running. */
const STOPPING_MS = 3000;
/** The grouped tasks whose groups each round of maintenance checks for evicted keys. */
const REPAIRS_AT_ONCE = 20;

/** Its answer has the order of `SnapshotFields`. */
const SNAPSHOT = `
  local function snapshot()
    local own, total = call("HMGET", key.meta, "epoch", "seq", "owed", "inherited"), unfinished()
    local missing = math.max(tonumber(own[3] or 0) - total, 0)
    return { own[1] or "", tonumber(own[2] or 0), total, count("running"), missing, tonumber(own[4] or 0) }
  end`;

/** It asks INFO, since hosted servers turn CONFIG off. A user who may not run INFO gets false for each setting. */
const SETTINGS = `
  local function info(section)
    local text = redis.pcall("INFO", section)
    return function(name) return type(text) == "string" and string.match(text, "%c" .. name .. ":(%S+)") or false end
  end
  local function durability() return info("persistence")("aof_enabled"), info("memory")("maxmemory_policy") end`;

/** `starts` lists the times of the attempts that count against the rate. They are by Redis's clock, which hosts share. */
const ALLOWANCE = `
  local function allowance(rate)
    local time = call("TIME")
    local at = rate.atMs or time[1] * 1000 + math.floor(time[2] / 1000)
    local first = tonumber(call("LINDEX", key.starts, 0))
    -- A clock that was set back must not stop the pool until it has caught up.
    while first and math.abs(at - first) >= rate.spanMs do
      call("LPOP", key.starts)
      first = tonumber(call("LINDEX", key.starts, 0))
    end
    return math.max(rate.max - call("LLEN", key.starts), 0), first and first + rate.spanMs - at or 0, at
  end`;

const FORGET = `
  local function forget(set, id)
    local own = call("HGET", key[id], "key")
    if own then call("HDEL", key.keys, own) end
    call("UNLINK", key[id])
    call("ZREM", set, id)
    call("ZREM", key.all, id)
    call("SADD", key.changed, id)
  end`;

/** Each function returns a task that may start, or nil. */
const CHOOSE = `
  local function firstIn(set)
    while true do
      local id = call("ZRANGE", set, 0, 0)[1]
      local task = id and load(id)
      if task or not id then return task end
      drop(set, id)
    end
  end
  local function firstOfGroup(group)
    local line = key["line:" .. group]
    while refresh(group) do
      local id = call("ZRANGE", line, 0, 0)[1]
      local task = load(id)
      if task then return task end
      call("ZREM", line, id)
      drop(key.grouped, id)
    end
  end
  local function nextInTurn()
    local ungrouped = firstIn(key.queued)
    while true do
      local rival = call("ZRANGE", key.turns, 0, 0, "WITHSCORES")
      if not rival[1] then return ungrouped end
      local rank, turn, group = tonumber(rival[2]), tonumber(string.sub(rival[1], 1, 15)), string.sub(rival[1], 16)
      if ungrouped and (-ungrouped.priority < rank or
          (-ungrouped.priority == rank and tonumber(call("HGET", key.meta, "ungroupedTurn") or 0) <= turn)) then
        call("HSET", key.meta, "ungroupedTurn", nextTurn())
        return ungrouped
      end
      call("ZREM", key.turns, rival[1])
      local task = firstOfGroup(group)
      if task then return task end
    end
  end
  local function taskAt(position)
    local queued = count("queued")
    local index = math.min(math.floor(position * queued), queued - 1)
    for _, set in ipairs(queued > 0 and SETS.queued or {}) do
      local id = call("ZRANGE", set, index, index)[1]
      if id then
        local task = load(id)
        if not task or set ~= key.grouped then return task end
        local first = firstOfGroup(task.group)
        return first and (maxPerGroup == 1 and first or task)
      end
      index = index - call("ZCARD", set)
    end
  end`;

/** An evicted key must leave no group without its line, or with a place taken by a task that is gone. */
const REPAIR_GROUPS = `
  local function repairGroups()
    local total = call("ZCARD", key.grouped)
    if total == 0 then return end
    local from = math.floor(now / 1000) * ${REPAIRS_AT_ONCE} % total
    if total <= ${REPAIRS_AT_ONCE} then from = 0 end
    for _, id in ipairs(call("ZRANGE", key.grouped, from, from + ${REPAIRS_AT_ONCE - 1})) do
      local task = load(id)
      if task then
        call("ZADD", key["line:" .. task.group], 0 - task.priority, id)
        for _, set in ipairs({ key["active:" .. task.group], key["retrying:" .. task.group] }) do
          for _, other in ipairs(call("ZRANGE", set, 0, ${REPAIRS_AT_ONCE - 1})) do
            local holder = load(other)
            if not (holder and call("ZSCORE", setOf(holder), other)) then call("ZREM", set, other) end
          end
        end
        refresh(task.group)
      else drop(key.grouped, id) end
    end
  end`;

const OPERATIONS = {
  add: `${SNAPSHOT}${SETTINGS}
    for _, keys in ipairs(input.requestId and { key, formerKey } or {}) do
      local earlier = call("GET", keys["request:" .. input.requestId])
      if earlier then return { "repeated", earlier, call("GET", keys["digest:" .. input.requestId]) } end
    end
    local before = snapshot()
    local ids, fresh, byKey = {}, {}, {}
    local function withKey(own)
      local id = call("HGET", key.keys, own)
      local task = id and call("HMGET", key[id], "name", "digest", "payloadForm", "payload")
      return task and task[4] and { id = id, name = task[1], digest = task[2], form = task[3], data = task[4] }
    end
    local seq = before[2]
    for index, task in ipairs(input.tasks) do
      local kept = task.key and (byKey[task.key] or withKey(task.key))
      if kept then
        -- A task that an older version stored has no digest.
        local isSame = kept.digest == task.digest or (kept.name == task.name and kept.form == task.form and kept.data == task.data)
        if not isSame then return { "reused", index - 1 } end
        ids[index] = kept.id
      else
        seq = seq + 1
        task.id = string.format("%012d-%s", seq, task.tag)
        ids[index] = task.id
        table.insert(fresh, task)
        if task.key then byKey[task.key] = task end
      end
    end
    if #fresh > 0 and not input.allowVolatile then
      local aof, policy = durability()
      if aof == "0" or (policy and policy ~= "noeviction") then return { "volatile", aof, policy } end
    end
    local dead = count("dead")
    if #fresh > 0 and waiting() + dead + #fresh > input.maxQueued then return { "full", waiting(), dead, #fresh } end
    beginEpoch()
    call("HSET", key.meta, "seq", seq)
    call("HINCRBY", key.meta, "owed", #fresh)
    local states, groups, isListed = {}, {}, {}
    for _, task in ipairs(fresh) do
      task.state, task.isolation, task.fence = task.delayMs > 0 and "delayed" or "queued", 0, 0
      call("HSET", key[task.id], "name", task.name, "state", task.state, "priority", task.priority, "attempts", 0,
        "isolation", 0, "fence", 0, "payloadForm", task.form, "payload", task.data, "createdAt", now, "dueAt", now + task.delayMs)
      enter(task, now + task.delayMs)
      call("ZADD", key.all, seqOf(task.id), task.id)
      if task.key then
        call("HSET", key[task.id], "key", task.key, "digest", task.digest)
        call("HSET", key.keys, task.key, task.id)
      end
      if task.checkpoint then call("HSET", key[task.id], "checkpointForm", task.checkpoint.form, "checkpoint", task.checkpoint.data) end
      if task.group then
        call("HSET", key[task.id], "group", task.group)
        if not isListed[task.group] then table.insert(groups, task.group) end
        isListed[task.group] = true
      end
      states[task.state] = true
    end
    for _, group in ipairs(groups) do refresh(group) end
    local answer = table.concat(ids, " ")
    if input.requestId then call("SET", key["request:" .. input.requestId], answer, "PX", ${REQUEST_MEMORY_MS}) end
    if input.requestId and input.requestDigest then
      call("SET", key["digest:" .. input.requestId], input.requestDigest, "PX", ${REQUEST_MEMORY_MS})
    end
    for state in pairs(states) do tell(state) end
    return { "added", answer, before, snapshot() }`,

  claim: `${ALLOWANCE}${CHOOSE}
    evenIfFull()
    local leases, bytes, most, startedAt = {}, 0, input.count, nil
    if input.rate then
      local room, _, at = allowance(input.rate)
      most, startedAt = math.min(most, room), at
    end
    local trial = input.position and taskAt(input.position)
    if trial then most = math.min(most, 1) end
    while #leases < most and bytes < ${BATCH_BYTES} do
      local task = trial
      trial = nil
      if not task and input.isolated then task = firstIn(key.isolated) elseif not task then task = nextInTurn() end
      if not task then break end
      if input.isolated then most = math.min(most, task.isolation) end
      if #leases >= most then break end
      local id = task.id
      if task.fence > 0 and (call("GET", key["stopping:" .. id]) or input.host) ~= input.host then
        move(task, "delayed", task.isolation, now + ${STEP_ASIDE_MS}, "dueAt", now + ${STEP_ASIDE_MS})
      else
        move(task, "running", task.isolation, now, "fence", task.fence + 1, "host", input.host, "worker", input.worker, "startedAt", now)
        call("HINCRBY", key[id], "attempts", 1)
        call("SET", key["lock:" .. id], input.host, "PX", ${LOCK_MS})
        if startedAt then call("RPUSH", key.starts, startedAt) end
        local work = call("HMGET", key[id], "name", "priority", "group", "createdAt", "payloadForm", "payload", "checkpointForm", "checkpoint")
        bytes = bytes + #work[6] + (work[8] and #work[8] or 0)
        table.insert(leases, { describeLease(id), work[1], work[2], work[3], work[4], { work[5], work[6] }, { work[7], work[8] } })
      end
    end
    return leases`,

  allowance: `${ALLOWANCE}
    local room, waitMs = allowance(input)
    return { room, waitMs }`,

  settle: `
    evenIfFull()
    local applied, ended, states = {}, {}, {}
    for index, outcome in ipairs(input) do
      -- The fence decides, not the lock, which an outage of Redis can outlast.
      local id, state, task = outcome.id, outcome.state, loadLeased(outcome.id, outcome.fence)
      applied[index] = task and 1 or 0
      if task then
        call("DEL", key["lock:" .. id])
        if outcome.failure then call("HSET", key[id], "failure", outcome.failure) end
        if outcome.free then call("HINCRBY", key[id], "attempts", -1) end
        if state ~= "queued" then setPostponed(id, outcome.postponedAtMs) end
        if state == "succeeded" then
          move(task, state, 0, now, "endedAt", now, "resultForm", outcome.form, "result", outcome.data)
          call("HDEL", key[id], "failure", "checkpointForm", "checkpoint")
        elseif state == "dead" then move(task, state, 0, now, "endedAt", now)
        else
          local due = now + (outcome.delayMs or 0)
          move(task, state, outcome.isolation, due, "dueAt", due, "suspected", outcome.suspected and 1 or 0)
          states[state] = true
        end
        if state == "succeeded" or state == "dead" then table.insert(ended, id) end
        -- It has made room for another task of its group.
        if task.group and maxPerGroup > 0 then states.queued = true end
      end
    end
    for state in pairs(states) do tell(state) end
    if #ended > 0 then tell("ended " .. table.concat(ended, " ")) end
    return applied`,

  save: `
    evenIfFull()
    if not loadLeased(input.id, input.fence) then return 0 end
    call("HSET", key[input.id], "checkpointForm", input.form, "checkpoint", input.data)
    return 1`,

  /** The limit comes with every call, for a queue that has none stored. This call replaces the stored one. */
  limitGroups: `
    if not meta[2] or maxPerGroup == tonumber(ARGV[5]) then return 0 end
    evenIfFull()
    maxPerGroup = tonumber(ARGV[5])
    call("HSET", key.meta, "maxPerGroup", maxPerGroup)
    for _, group in ipairs(call("HKEYS", key.blocked)) do
      if group ~= "" then refresh(group) end
    end
    tell("queued")
    return 1`,

  /** Renews this host's leases, finds those of dead hosts, and queues what is due. */
  maintain: `${REPAIR_GROUPS}
    evenIfFull()
    local lost, orphans = {}, {}
    for index, lease in ipairs(input.leases) do
      if loadLeased(lease.id, lease.fence) then call("SET", key["lock:" .. lease.id], input.host, "PX", ${LOCK_MS})
      else table.insert(lost, index - 1) end
    end
    for _, id in ipairs(input.stopping) do call("SET", key["stopping:" .. id], input.host, "PX", ${STOPPING_MS}) end
    for _, id in ipairs(input.reap and call("ZRANGE", key.running, 0, -1) or {}) do
      if call("EXISTS", key["lock:" .. id]) == 0 then
        local host = call("HGET", key[id], "host")
        if host then table.insert(orphans, { host, describeLease(id) }) else drop(key.running, id) end
      end
    end
    local due = call("ZRANGEBYSCORE", key.delayed, "-inf", now, "LIMIT", 0, ${TASKS_AT_ONCE})
    for _, id in ipairs(due) do
      local task = load(id)
      if task then move(task, "queued", task.isolation) else drop(key.delayed, id) end
    end
    if #due > 0 then tell("queued") end
    repairGroups()
    return { lost, orphans, call("ZRANGE", key.delayed, 0, 0, "WITHSCORES")[2] or false }`,

  openLeases: `
    local leases = {}
    for _, id in ipairs(call("ZRANGE", key.running, 0, -1)) do
      if call("HGET", key[id], "host") == input.host then table.insert(leases, describeLease(id)) end
    end
    return leases`,

  cancel: `
    evenIfFull()
    local id, task = input.id, load(input.id)
    local state = task and task.state
    if state == "queued" or state == "delayed" or state == "running" then
      if state == "running" then call("SET", key["stopping:" .. id], call("HGET", key[id], "host"), "PX", ${STOPPING_MS}) end
      call("DEL", key["lock:" .. id])
      setPostponed(id, nil)
      move(task, "cancelled", 0, now, "endedAt", now)
      tell("cancelled " .. id)
    end
    return state`,

  retry: `
    local task = load(input.id)
    local state = task and task.state
    if state == "dead" or state == "cancelled" then
      local dead = count("dead")
      if state == "cancelled" and waiting() + dead >= input.maxQueued then return { "full", waiting(), dead } end
      move(task, "queued", 0, now, "attempts", 0, "suspected", 0)
      tell("queued")
    end
    return { state or false }`,

  discard: `${FORGET}
    evenIfFull()
    local state = call("HGET", key[input.id], "state")
    if state == "dead" then
      forget(key.dead, input.id)
      call("HINCRBY", key.meta, "owed", -1)
    end
    return state`,

  lastDead: `
    local tasks = {}
    for _, id in ipairs(call("ZRANGE", key.dead, -input.count, -1)) do
      local task = describe(id)
      if task[2] then table.insert(tasks, task) else drop(key.dead, id) end
    end
    return tasks`,

  /** Says whether this host has workers for the pool, and asks about the other hosts and the server. */
  inspect: `${SETTINGS}
    evenIfFull()
    local own = tonumber(call("ZSCORE", key.hosts, input.host))
    if not input.serves then call("ZREM", key.hosts, input.host)
    elseif not own or math.abs(now - own) >= ${SERVING_MS} then
      call("ZADD", key.hosts, now, input.host)
      call("PEXPIRE", key.hosts, ${3 * SERVING_MS})
    end
    call("ZREMRANGEBYSCORE", key.hosts, "-inf", now - ${3 * SERVING_MS})
    local others = call("ZCARD", key.hosts) - (input.serves and 1 or 0)
    local memory = info("memory")
    local used = (tonumber(memory("used_memory")) or 0) - (tonumber(memory("mem_not_counted_for_evict")) or 0)
    return { others, used, tonumber(memory("maxmemory")) or 0, durability() }`,

  read: `
    local tasks, bytes = {}, 0
    for index, id in ipairs(input) do
      if bytes >= ${BATCH_BYTES} then break end
      local task, size = describe(id)
      local result = call("HMGET", key[id], "resultForm", "result")
      bytes = bytes + size + (result[2] and #result[2] or 0)
      tasks[index] = { task, result }
    end
    return tasks`,

  data: `return call("HMGET", key[input.id], input.field .. "Form", input.field)`,

  /** A page begins after a place: one of the state's sets, a score in it, and among equal scores a task's number. */
  list: `
    local sets = input.state and SETS[input.state] or { key.all }
    local tasks, bytes, token = {}, 0, ""
    for number = input.set, #sets do
      local set, low = sets[number], 0
      if number == input.set then
        low = call("ZCOUNT", set, "-inf", "(" .. input.score)
        local high = call("ZCOUNT", set, "-inf", input.score)
        while low < high do
          local middle = math.floor((low + high) / 2)
          if seqOf(call("ZRANGE", set, middle, middle)[1]) <= input.seq then low = middle + 1 else high = middle end
        end
      end
      local found = call("ZRANGE", set, low, low + input.size, "WITHSCORES")
      for index = 1, #found, 2 do
        local task, size = describe(found[index])
        bytes = bytes + size
        if #tasks == input.size or bytes >= ${BATCH_BYTES} then return { tasks, token } end
        table.insert(tasks, task)
        token = string.format("%d:%.0f:%d", number, tonumber(found[index + 1]), seqOf(found[index]))
      end
    end
    return { tasks, "" }`,

  /** Its counts have the order of `COUNTED`. */
  counts: `${SNAPSHOT}
    local counts = {}
    for index, state in ipairs(input) do counts[index] = count(state) end
    table.insert(counts, call("ZCARD", key.isolated))
    table.insert(counts, math.min(tonumber(call("HGET", key.blocked, "") or 0), call("ZCARD", key.grouped)))
    return { counts, snapshot() }`,

  countPostponed: `return call("ZCOUNT", key.postponed, "-inf", now - input.forMs)`,

  prune: `${FORGET}
    local pruned = 0
    for _, set in ipairs({ key.succeeded, key.cancelled }) do
      for _, id in ipairs(call("ZRANGEBYSCORE", set, "-inf", now - input.retentionMs, "LIMIT", 0, ${TASKS_AT_ONCE})) do
        evenIfFull()
        forget(set, id)
        pruned = pruned + 1
      end
    end
    return pruned`,

  /**
   * Gives one host at a time the tasks that have changed, for the mirror. A batch is given again until `mirrored`
   * confirms it. Its answer has the order of `Change`.
   */
  takeChanges: `
    if call("EXISTS", key.changed, key.mirroring) == 0 then return {} end
    evenIfFull()
    if (call("GET", key.mirrorHost) or input.host) ~= input.host then return {} end
    call("SET", key.mirrorHost, input.host, "PX", ${LOCK_MS})
    local ids, changes = call("SMEMBERS", key.mirroring), {}
    if #ids == 0 then
      ids = call("SPOP", key.changed, input.count)
      call("SADD", key.mirroring, unpack(ids))
    end
    for index, id in ipairs(ids) do
      local task = describe(id)
      local function ifSmall(field) return call("HSTRLEN", key[id], field) <= input.mostBytes and call("HGET", key[id], field) end
      local hasJob = not task[2] or call("HSETNX", key[id], "mirrored", 1) == 0
      changes[index] = { task, hasJob and 1 or 0, ifSmall("payload"), ifSmall("result") }
    end
    return changes`,

  mirrored: `
    if call("GET", key.mirrorHost) == input.host then call("DEL", key.mirroring, key.mirrorHost) end
    return 1`,
};

export type Operation = keyof typeof OPERATIONS | "upgrade";

export function loadScripts(): [Operation, string][] {
  const guard = `if call("EXISTS", formerKey.all) == 1 then return redis.error_reply("${NEEDS_UPGRADE} first") end`;
  const guarded = Object.entries(OPERATIONS).map(([name, body]) => [name, [PRELUDE, guard, body].join("\n")]);
  return [...(guarded as [Operation, string][]), ["upgrade", `${PRELUDE}\n${UPGRADE}`]];
}
