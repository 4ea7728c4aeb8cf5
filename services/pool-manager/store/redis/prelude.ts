// The Lua that every script begins with: a pool's keys, and the moves of a task from state to state.
//
// Each key's name begins with `heartwood:POOL/`, which keeps it apart from BullMQ's `heartwood:POOL:`.
//
//   ID                    A hash for each task
//   all                   Every task, by its number
//   isolated, queued,     The queued tasks, by minus their priority: those that are isolated, those with no group,
//   grouped               and those with one. An id begins with its number, so equal scores go by arrival
//   delayed, running, succeeded, dead, cancelled     By due time, number, or end time
//   line:G, active:G, retrying:G                     A group's tasks that are queued, take a place, or await a retry
//   turns, places         The groups that have a task to give, as TURN .. G by that task's score; and each one's entry
//   blocked               How many of each group's queued tasks it has no room for, with their sum under ""
//   meta                  The format, the epoch, the counters and `max_per_group`
//   changed               The tasks that the BullMQ queue has yet to catch up with

export const FORMAT = 2;
/** The error by which a script says that the pool has a queue in the first release's format. */
export const NEEDS_UPGRADE = "NEEDSUPGRADE";

/** The fields of a task's hash that scripts return, in this order. */
const TASK_FIELDS = "name state priority key attempts failure createdAt dueAt startedAt endedAt group";
const LEASE_FIELDS = "fence attempts isolation suspected postponedAt worker startedAt";

const quoted = (fields: string): string => fields.replace(/\w+/g, '"$&"').replaceAll(" ", ", ");

const KEYS = `
  local call = redis.call
  local db, pool, now, input = ARGV[1], ARGV[2], tonumber(ARGV[3]), cjson.decode(ARGV[4])
  -- A client whose SELECT fails carries on in database 0. Here it fails the operation.
  if db ~= "0" then call("SELECT", db) end
  local function keysUnder(prefix) return setmetatable({}, { __index = function(_, name) return prefix .. name end }) end
  local key, formerKey = keysUnder("heartwood:" .. pool .. "/"), keysUnder("heartwood:" .. pool .. ":")
  local meta = call("HMGET", key.meta, "format", "epoch", "maxPerGroup")
  if tonumber(meta[1] or 0) > ${FORMAT} then
    return redis.error_reply("ERR this queue was written by a newer Heartwood; upgrade to use it")
  end
  local maxPerGroup = tonumber(meta[3] or ARGV[5])
  local SETS = {
    queued = { key.isolated, key.queued, key.grouped }, delayed = { key.delayed }, running = { key.running },
    succeeded = { key.succeeded }, dead = { key.dead }, cancelled = { key.cancelled },
  }
  local function seqOf(id) return tonumber(string.match(id, "^%d+")) end
  local function count(state)
    local total = 0
    for _, set in ipairs(SETS[state]) do total = total + call("ZCARD", set) end
    return total
  end
  local function waiting() return count("queued") + count("delayed") end
  local function unfinished() return waiting() + count("running") + count("dead") end
  -- Past maxmemory, Redis refuses a script's first write unless that is a deletion. Only new work may be refused.
  local function evenIfFull() call("DEL", key.nothing) end
  -- "owed" counts the unfinished tasks apart from the sets that hold them, so a difference is a loss.
  local function beginEpoch()
    if meta[2] then return end
    local inherited, last = unfinished(), call("ZRANGE", key.all, -1, -1)[1]
    meta[2] = ARGV[6]
    call("HSET", key.meta, "format", ${FORMAT}, "epoch", meta[2], "inherited", inherited, "owed", inherited,
      "seq", last and seqOf(last) or 0, "maxPerGroup", maxPerGroup)
  end
  if not meta[2] and (call("EXISTS", key.all) == 1 or unfinished() > 0) then
    evenIfFull()
    beginEpoch()
  end
  -- The change is made by now, so a user who has just lost the channel must still get the true answer.
  local function tell(news) redis.pcall("PUBLISH", formerKey["news:" .. db], news) end
  local function describe(id)
    local task = call("HMGET", key[id], ${quoted(TASK_FIELDS)})
    local bytes = 0
    for _, value in ipairs(task) do bytes = bytes + (value and #value or 0) end
    table.insert(task, 1, id)
    return task, bytes
  end
  local function describeLease(id) return { id, unpack(call("HMGET", key[id], ${quoted(LEASE_FIELDS)})) } end`;

const GROUPS = `
  local function nextTurn() return call("HINCRBY", key.meta, "turn", 1) end
  -- Gives a group its place in the turns, or takes that away. True if it has a task to give.
  local function refresh(group, toBack)
    local line = key["line:" .. group]
    local queued = call("ZCARD", line)
    local room = queued
    if maxPerGroup > 0 then
      local retrying = maxPerGroup == 1 and call("ZCARD", key["retrying:" .. group]) or 0
      room = math.max(maxPerGroup - call("ZCARD", key["active:" .. group]) - retrying, 0)
    end
    local blocked, before = math.max(queued - room, 0), tonumber(call("HGET", key.blocked, group))
    if queued == 0 then call("HDEL", key.blocked, group)
    elseif blocked ~= before then call("HSET", key.blocked, group, blocked) end
    if blocked ~= (before or 0) then call("HINCRBY", key.blocked, "", blocked - (before or 0)) end
    local place = call("HGET", key.places, group)
    if place and (toBack or queued == blocked) then
      call("ZREM", key.turns, place)
      call("HDEL", key.places, group)
      place = false
    end
    if queued == blocked then return false end
    if not place then
      place = string.format("%015d", nextTurn()) .. group
      call("HSET", key.places, group, place)
    end
    call("ZADD", key.turns, call("ZRANGE", line, 0, 0, "WITHSCORES")[2], place)
    return true
  end`;

const MOVES = `
  local IS_OWED = { queued = true, delayed = true, running = true, dead = true }
  local function load(id)
    local task = call("HMGET", key[id], "state", "priority", "group", "isolation", "fence")
    if not task[1] then return nil end
    return { id = id, state = task[1], priority = tonumber(task[2]), group = task[3], isolation = tonumber(task[4]), fence = tonumber(task[5]) }
  end
  local function loadLeased(id, fence)
    local task = load(id)
    return task and task.state == "running" and task.fence == tonumber(fence) and task or nil
  end
  local function setOf(task)
    if task.state ~= "queued" then return key[task.state] end
    return task.isolation > 0 and key.isolated or task.group and key.grouped or key.queued
  end
  -- An isolated task is leased from another line, so it keeps its place in its group while it waits.
  local function groupSetOf(task)
    if not task.group or task.state == "dead" or not IS_OWED[task.state] then return nil end
    if task.state == "running" or task.isolation > 0 then return key["active:" .. task.group] end
    if task.state == "queued" then return key["line:" .. task.group] end
    return task.fence > 0 and key["retrying:" .. task.group] or nil
  end
  -- "at" is when a delayed task is due, or when one ended.
  local function enter(task, at)
    local score = task.state == "queued" and 0 - task.priority or task.state == "running" and seqOf(task.id) or at
    call("ZADD", setOf(task), score, task.id)
    local ofGroup = groupSetOf(task)
    if ofGroup then call("ZADD", ofGroup, 0 - task.priority, task.id) end
    call("SADD", key.changed, task.id)
  end
  local function move(task, state, isolation, at, ...)
    local before, ofGroup = task.state, groupSetOf(task)
    call("ZREM", setOf(task), task.id)
    if ofGroup then call("ZREM", ofGroup, task.id) end
    task.state, task.isolation = state, isolation
    call("HSET", key[task.id], "state", state, "isolation", isolation, ...)
    enter(task, at)
    if IS_OWED[before] ~= IS_OWED[state] then call("HINCRBY", key.meta, "owed", IS_OWED[state] and 1 or -1) end
    if task.group then refresh(task.group, state == "running") end
  end
  local function setPostponed(id, at)
    if at then
      call("HSET", key[id], "postponedAt", at)
      call("ZADD", key.postponed, at, id)
    elseif call("HDEL", key[id], "postponedAt") == 1 then call("ZREM", key.postponed, id) end
  end
  -- For a task whose hash was evicted. It stays owed, so a snapshot counts it as missing.
  local function drop(set, id)
    for _, each in ipairs({ set, key.all, key.postponed }) do call("ZREM", each, id) end
    call("SADD", key.changed, id)
    tell("ended " .. id)
  end`;

export const PRELUDE = KEYS + GROUPS + MOVES;
