// The first release kept each task in the hash of a BullMQ job, with fields of its own and an index called `all`.

/** Moves some of such a queue's tasks to today's keys. It answers 1 while more are left. */
export const UPGRADE = `
  evenIfFull()
  local ids = call("ZRANGE", formerKey.all, 0, 499)
  if #ids == 0 then return 0 end
  -- A host that still runs that release refuses the queue from now on.
  call("HSET", formerKey.meta, "heartwood", 2)
  beginEpoch()
  local seq = math.max(tonumber(call("GET", formerKey.seq) or 0), tonumber(call("HGET", key.meta, "seq")))
  call("HSET", key.meta, "seq", seq)
  local RENAMED = {
    name = "name", state = "state", urgency = "priority", key = "key", digest = "digest", attempts = "attempts",
    failure = "failure", timestamp = "createdAt", dueOn = "dueAt", processedOn = "startedAt", finishedOn = "endedAt",
    dataForm = "payloadForm", data = "payload", ats = "fence", alone = "isolation", pb = "worker", host = "host",
    resultForm = "resultForm", returnvalue = "result",
  }
  local bytes = 0
  for _, id in ipairs(ids) do
    local fields = call("HGETALL", formerKey[id])
    if call("HEXISTS", formerKey[id], "data") == 1 then
      local copy = { "fence", 0, "mirrored", 1 }
      for index = 1, #fields, 2 do
        if RENAMED[fields[index]] then
          table.insert(copy, RENAMED[fields[index]])
          table.insert(copy, fields[index + 1])
          bytes = bytes + #fields[index + 1]
        end
      end
      call("HSET", key[id], unpack(copy))
      local task, more = load(id), call("HMGET", key[id], "key", "dueAt", "endedAt", "host")
      enter(task, task.state == "delayed" and more[2] or more[3])
      call("ZADD", key.all, seqOf(id), id)
      if more[1] then call("HSET", key.keys, more[1], id) end
      if IS_OWED[task.state] then call("HINCRBY", key.meta, "owed", 1) end
      if task.state == "running" then call("SET", key["lock:" .. id], more[4], "PX", input.lockMs) end
    end
    -- The job stays, until the mirror replaces it.
    call("DEL", formerKey[id .. ":lock"])
    call("ZREM", formerKey.all, id)
    if bytes >= input.batchBytes then break end
  end
  if call("EXISTS", formerKey.all) == 1 then return 1 end
  call("UNLINK", formerKey.seq, formerKey.keys, formerKey.alone, formerKey.running, formerKey.cancelled)
  return 0`;
