import type { Redis } from "ioredis";
import { ownEnvironment } from "../../../lib/config/environment.ts";
import { fillQueue, parseRedisUrl, type RedisAddress } from "../../../lib/config/queue.ts";
import type { Config } from "../../../lib/config/types.ts";
import type { Finding } from "../../../lib/instance/diagnosis.ts";
import { createRedis, describeRedisError } from "../../../lib/tasks/redis.ts";
import { missingRights } from "../../../lib/tasks/redis-rights.ts";

/** What an acknowledged task needs to survive, and what happens without it. Submits need the first two. */
const NEEDED = [
  ["appendonly", "yes", "a restart of Redis loses tasks"],
  ["maxmemory-policy", "noeviction", "a full Redis drops tasks or their locks"],
  ["appendfsync", "always", "a power cut loses the last tasks and outcomes"],
  ["no-appendfsync-on-rewrite", "no", "a power cut during a rewrite loses tasks"],
] as const;

const REQUIRED: readonly string[] = ["appendonly", "maxmemory-policy"];

/** The two that submits are judged by. A hosted server, or a user with few rights, has no CONFIG. */
async function settingsInInfo(redis: Redis): Promise<Record<string, string | undefined>> {
  const info = await redis.info().catch(() => "");
  const aof = /^aof_enabled:(\d)/m.exec(info)?.[1];
  return {
    appendonly: aof && (aof === "1" ? "yes" : "no"),
    "maxmemory-policy": /^maxmemory_policy:(\S+)/m.exec(info)?.[1],
  };
}

async function judge(
  pool: string,
  address: RedisAddress,
  allowsVolatile: boolean,
): Promise<Omit<Finding, "name">> {
  const redis = await createRedis(address);
  const where = `Redis at ${address.shown}`;
  let cause: unknown;
  redis.on("error", (error) => {
    cause ??= error;
  });
  try {
    await redis.connect();
    if (address.db !== 0) await redis.select(address.db);
    const missing = await missingRights(redis, pool, address.db);
    if (missing) throw new Error(missing);
  } catch (error) {
    redis.disconnect();
    return { holds: "no", how: `${where} cannot be used: ${describeRedisError(cause ?? error, address)}` };
  }
  try {
    const faults: string[] = [];
    const unknown: string[] = [];
    const shown = await settingsInInfo(redis);
    let refuses = false;
    for (const [key, needed, risk] of NEEDED) {
      const [, value = shown[key]] = (await redis.config("GET", key).catch(() => [])) as string[];
      if (value === undefined) {
        unknown.push(`${key} ${needed}`);
        continue;
      }
      if (value !== needed) faults.push(`set ${key} to ${needed}, not ${value}, or ${risk}`);
      refuses ||= value !== needed && REQUIRED.includes(key) && !allowsVolatile;
    }
    if (unknown.length > 0)
      faults.push(`it does not show all its settings, so see that it has ${unknown.join(", ")}`);
    if (refuses) {
      const until = "New tasks are refused until then, unless the pool has `allow_volatile_queue: true`";
      return { holds: "no", how: `${where}: ${faults.join("; ")}. ${until}` };
    }
    if (faults.length > 0) return { holds: "partly", how: `${where}: ${faults.join("; ")}` };
    return { holds: "yes", how: `${where} syncs every change and evicts nothing` };
  } finally {
    redis.disconnect();
  }
}

/** Whether each pool's Redis keeps what it has acknowledged. */
export function checkQueues(config: Config): Promise<Finding[]> {
  const findings = config.pools.flatMap((pool) => {
    const address = parseRedisUrl(fillQueue(config.folder, pool, ownEnvironment()).url);
    return address
      ? judge(pool.name, address, pool.allowVolatileQueue === true).then((verdict) => ({
          name: `pools/${pool.name} queue`,
          ...verdict,
        }))
      : [];
  });
  return Promise.all(findings);
}
