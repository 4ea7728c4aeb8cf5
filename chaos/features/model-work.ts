import { TaskState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import { cancelRound } from "./cancelling.ts";
import type { Context } from "./context.ts";
import { type NewTask, PoolClient } from "./pool-client.ts";

/** A round has half as many tasks again as the pool's rate lets start at once. */
const GROUPS = 6;
const TASKS_PER_GROUP = 3;
const TROUBLES = ["throws", "postpones", "limited"] as const;

/** Feeds a pool that has a rate with groups of tasks that save checkpoints, and kills what runs them. */
export async function modelWork(context: Context, pool: string): Promise<void> {
  const { injector, random, repeat, count, calm } = context;
  const client = new PoolClient(context, pool, { isRated: true, mayCutShort: () => true });

  await repeat(1000, 8000, async (round) => {
    const planned = Array.from({ length: GROUPS * TASKS_PER_GROUP }, (_, index): NewTask => {
      const [group, turn] = [`group-${index % GROUPS}`, Math.floor(index / GROUPS)];
      return {
        name: "stepping",
        group,
        key: `${group}-${round}-${turn}`,
        after: turn > 0 ? `${group}-${round}-${turn - 1}` : undefined,
        trouble: random.chance(0.2) ? random.pick(TROUBLES) : undefined,
      };
    });
    const tasks = await client.submit(planned);
    await sleep(random.between(0, 500), calm);
    if (random.chance(0.1)) await injector.killService("system/pool-manager");
    else if (random.chance(0.3)) await injector.kill({ kind: "worker", pool });
    for (const task of tasks) await client.expectEnd(task, TaskState.SUCCEEDED, "one outcome for each task");
    client.forget(tasks);
    count("rounds of groups, checkpoints and a rate");
    if (!calm.aborted) await cancelRound(context, client, round);
  });
}
