import { TaskState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import type { Context } from "./context.ts";
import type { PoolClient, Submitted } from "./pool-client.ts";

const PROMISE = "a cancelled task stops";

/**
 * Cancels three tasks of one group: the second while it waits for its turn, the first while it runs, and the third
 * at about the moment at which it ends.
 */
export async function cancelRound(context: Context, client: PoolClient, round: number): Promise<void> {
  const { sandbox, injector, random, until, count } = context;
  const group = `cancel-${round}`;
  const tasks = await client.submit([
    { name: "held", group, key: `${group}-running` },
    { name: "held", group, key: `${group}-waiting`, neverRuns: true },
    { name: "held", group, key: `${group}-ending` },
  ]);
  const [running, waiting, ending] = tasks as [Submitted, Submitted, Submitted];
  const untilItRuns = async (task: Submitted): Promise<void> => {
    const what = `${task.key} runs in ${client.pool}`;
    const { path, run } = await until(
      what,
      async () => (await client.read(task)) && client.isHolding(task) && client.latest(task),
    );
    sandbox.note({ kind: "harm", how: "cancel", path, run, atMs: Date.now() });
  };

  await untilItRuns(running);
  await client.cancel(waiting);
  await client.cancel(running);
  if (random.chance(0.1)) await injector.killService("system/pool-manager");
  await until(`the subprocess of the cancelled ${running.id} is gone`, () => !client.isHolding(running));
  await untilItRuns(ending);
  sandbox.write(`released/${client.pool}:${ending.key}`, "");
  await sleep(random.between(0, 150));
  const isCancelled = await client.cancel(ending);

  await client.expectEnd(ending, isCancelled ? TaskState.CANCELLED : TaskState.SUCCEEDED, PROMISE);
  for (const task of [running, waiting]) await client.expectEnd(task, TaskState.CANCELLED, PROMISE);
  await until(`no subprocess of ${group} is left in ${client.pool}`, () =>
    tasks.every((task) => !client.isHolding(task)),
  );
  client.forget(tasks);
  count("cancels", isCancelled ? 3 : 2);
}
