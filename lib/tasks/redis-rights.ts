// What a Redis user must be allowed. Redis undoes nothing when it denies a script's command half way, so we ask first.
import type { Redis } from "ioredis";

/** Every command that the queue's scripts can run, BullMQ's included, and the one that follows their news. */
export const QUEUE_COMMANDS = [
  "DEL EXISTS GET HDEL HEXISTS HGET HGETALL HINCRBY HMGET HMSET HSET HSETNX INCR LINDEX LLEN LPOP LPUSH",
  "LRANGE LREM LTRIM PERSIST PEXPIRE PTTL PUBLISH RPOPLPUSH SADD SCARD SELECT SET SREM SUBSCRIBE UNLINK",
  "XADD XTRIM ZADD ZCARD ZCOUNT ZPOPMIN ZRANGE ZRANGEBYSCORE ZREM ZREMRANGEBYRANK ZREMRANGEBYSCORE",
  "ZREVRANGE ZREVRANGEBYSCORE ZSCORE HKEYS HSTRLEN RPUSH SMEMBERS SPOP TIME",
].flatMap((line) => line.split(" "));

/** Redis 6 has no `acl_check_cmd`. Later ones want a valid number of arguments, so each number is tried in turn. */
const DENIED = `
  local denied = {}
  for index = 3, redis.acl_check_cmd and #ARGV or 0 do
    local command = ARGV[index]
    local subject = (command == "PUBLISH" or command == "SUBSCRIBE") and ARGV[2] or ARGV[1]
    local words = { command }
    for _ = 1, 5 do
      table.insert(words, subject)
      local isValid, isAllowed = pcall(redis.acl_check_cmd, unpack(words))
      if isValid then
        if not isAllowed then table.insert(denied, command) end
        break
      end
    end
  end
  return denied`;

/** Channels are common to all of a server's databases, so the name has the database's number. */
export function newsChannelOf(pool: string, db: number): string {
  return `heartwood:${pool}:news:${db}`;
}

/** Says what this connection's user lacks for a pool, and how to grant it. Undefined if it lacks nothing. */
export async function missingRights(redis: Redis, pool: string, db: number): Promise<string | undefined> {
  const commands = QUEUE_COMMANDS.filter((command) => command !== "SELECT" || db !== 0);
  const names = [`heartwood:${pool}/meta`, newsChannelOf(pool, db)];
  const denied = (await redis.eval(DENIED, 0, ...names, ...commands)) as string[];
  if (denied.length === 0) return undefined;
  const some = denied.length > 4 ? `${denied.slice(0, 4).join(", ")} and more` : denied.join(", ");
  return `its user may not run ${some} on this pool's keys and channels; grant it \`~heartwood:* &heartwood:* +@all -@dangerous +info\` with ACL SETUSER`;
}
