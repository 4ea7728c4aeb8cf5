import { TaskState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import { parseWorkerPath } from "../../lib/tree-path.ts";
import { nameOf, type RunId } from "../checks/evidence.ts";
import { ELASTIC, ELASTIC_WORKERS } from "../scenario.ts";
import { cancelRound } from "./cancelling.ts";
import type { Context } from "./context.ts";
import { PoolClient, type Submitted } from "./pool-client.ts";

/** Makes a pool grow from no workers to its most, shrink around a task that is still running, and empty again. */
export async function scaling(context: Context): Promise<void> {
  const { sandbox, observer, injector, random, until, repeat, count, calm } = context;
  const isHarmed = (worker: RunId): boolean =>
    sandbox.ledger().some((entry) => entry.kind === "harm" && nameOf(entry) === nameOf(worker));
  const client = new PoolClient(context, ELASTIC, { isRated: false, mayCutShort: isHarmed });
  const workers = (): number =>
    new Set(
      observer.recentScan().flatMap(({ path, run }) => (parseWorkerPath(path)?.pool === ELASTIC ? run : [])),
    ).size;
  const finish = async (tasks: readonly Submitted[]): Promise<void> => {
    for (const { key } of tasks) sandbox.write(`released/${ELASTIC}:${key}`, "");
    for (const task of tasks) await client.expectEnd(task, TaskState.SUCCEEDED, "one outcome for each task");
  };

  await repeat(2000, 10_000, async (round) => {
    const keys = Array.from({ length: ELASTIC_WORKERS + 1 }, (_, index) => `scale-${round}-${index}`);
    const tasks = await client.submit(keys.map((key) => ({ name: "held", key })));
    const [last, ...others] = await until(`${ELASTIC} has grown to ${ELASTIC_WORKERS} workers`, async () => {
      for (const task of tasks) await client.read(task);
      const running = tasks.filter((task) => client.isHolding(task));
      return running.length >= ELASTIC_WORKERS && running;
    });
    if (random.chance(0.2)) await injector.killService("system/pool-manager");
    await sleep(random.between(0, 2000), calm);
    await finish([...others, ...tasks.filter((task) => task !== last && !others.includes(task))]);
    await until(`${ELASTIC} has shrunk around its last task`, () => workers() < ELASTIC_WORKERS);
    await finish(tasks.filter((task) => task === last));
    client.forget(tasks);
    if (!calm.aborted) await cancelRound(context, client, round);
    await until(`${ELASTIC} has no workers`, () => workers() === 0);
    count("rounds of growing and shrinking");
  });
}
