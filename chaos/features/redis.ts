import { sleep } from "../../lib/async/wait.ts";
import type { RedisServer } from "../redis-server.ts";
import { ORDERED_IN_REDIS } from "../scenario.ts";
import type { Context } from "./context.ts";

/** Freezes Redis, restarts it, or leaves it down until `check` names its pool. The pools' own rules judge the rest. */
export async function redisOutages(context: Context, redis: RedisServer): Promise<void> {
  const { sandbox, poller, random, until, repeat, say, count, calm, lastCall } = context;
  const path = `pools/${ORDERED_IN_REDIS}`;

  await sleep(random.between(5000, 20_000), lastCall);
  await repeat(10_000, 40_000, async (round) => {
    const fault = round === 0 ? "outage" : random.pick(["outage", "restart", "pause"]);
    const atMs = Date.now();
    count("faults of Redis");
    if (fault === "pause") {
      // Some pauses are longer than the 8 s after which a host counts as dead.
      const forMs = random.between(100, 12_000);
      say(`a pause of ${forMs} ms for Redis`);
      return sleep(forMs, calm).then(redis.freeze());
    }
    say(`SIGKILL to Redis${fault === "outage" ? ", which stays down until check names it" : ""}`);
    await redis.kill();
    if (fault === "outage") {
      sandbox.note({ kind: "break", path, atMs });
      await until(`check names ${path}, whose Redis is down`, () => poller.hasNamed(path, atMs));
      await sleep(random.between(0, 5000), calm);
      sandbox.note({ kind: "mend", path, atMs: Date.now() });
    }
    await redis.start();
  });
}
