import { type Task, TaskState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { RpcError, Status } from "../../lib/rpc/errors.ts";
import { AttemptAudit, type AttemptLine, type AttemptRules, type Planned } from "../checks/attempts.ts";
import type { Violation } from "../checks/evidence.ts";
import { RecordFile } from "../record.ts";
import type { Context } from "./context.ts";

const ENDS = [TaskState.SUCCEEDED, TaskState.DEAD, TaskState.CANCELLED];

export interface NewTask extends Planned {
  /** A function of programs/tasks.js. */
  readonly name: "stepping" | "held";
  readonly group?: string;
  /** What a stepping task does after its first checkpoint. */
  readonly trouble?: "throws" | "postpones" | "limited";
}

export interface Submitted extends NewTask {
  readonly id: string;
}

/** Calls on one pool, each repeated until it is answered. What its tasks write is checked on the way. */
export class PoolClient {
  readonly pool: string;
  readonly #context: Context;
  readonly #audit: AttemptAudit;
  readonly #record: RecordFile<AttemptLine>;

  constructor(context: Context, pool: string, rules: AttemptRules) {
    this.pool = pool;
    this.#context = context;
    this.#audit = new AttemptAudit(rules);
    this.#record = new RecordFile(context.sandbox.path("attempts", pool));
  }

  async submit(planned: readonly NewTask[]): Promise<Submitted[]> {
    const { api, until, count } = this.#context;
    const tasks = planned.map(({ name, key, group, trouble }) => ({
      name,
      key,
      group,
      payload: { kind: { case: "json" as const, value: JSON.stringify({ key, trouble }) } },
    }));
    this.#audit.plan(planned, Date.now());
    const { ids } = await until(`${this.pool} acknowledges ${tasks[0]?.key}`, () =>
      api.pools.submitTasks({ pool: this.pool, tasks }),
    );
    count("tasks in groups or held open", ids.length);
    return planned.map((task, index) => ({ ...task, id: ids[index] ?? "" }));
  }

  /** Undefined if the pool has lost it, which fails the run. */
  async read({ id }: Submitted): Promise<Task | undefined> {
    try {
      return (await this.#context.api.pools.getTask({ id })).task;
    } catch (error) {
      if (!(error instanceof RpcError && error.code === Status.NOT_FOUND)) throw error;
      const text = `the task ${id} was acknowledged, and is now unknown`;
      this.#context.report([{ promise: "one outcome for each task", path: `pools/${this.pool}`, text }]);
      return undefined;
    }
  }

  /** The last line that the task has written. */
  latest({ key }: Planned): AttemptLine | undefined {
    for (const line of this.#record.readNew()) this.#context.report(this.#audit.hear(line));
    return this.#audit.latest(key);
  }

  /** Whether the subprocess of a held task is alive. */
  isHolding({ key }: Planned): boolean {
    return this.#context.observer
      .recentScan()
      .some(({ command }) => command.endsWith(` ${this.pool}:${key}`));
  }

  /** Resolves to false if the task had ended in another way. */
  async cancel(task: Submitted): Promise<boolean> {
    const { api, until } = this.#context;
    const answer = await until(`${task.id} can be cancelled`, () =>
      api.pools.cancelTask({ id: task.id }).catch((error) => {
        if (error instanceof RpcError && error.reason === "ALREADY_ENDED") return "ended";
        throw error;
      }),
    );
    return answer !== "ended";
  }

  async expectEnd(task: Submitted, state: TaskState, promise: Violation["promise"]): Promise<Task> {
    const { until, report } = this.#context;
    const ended = await until(`the task ${task.key} of ${this.pool} has ended`, async () => {
      this.latest(task);
      const read = await this.read(task);
      return read && ENDS.includes(read.state) && read;
    });
    this.latest(task);
    const text = `the task ${task.id} (${task.key}) is ${TaskState[ended.state]}, not ${TaskState[state]}: ${ended.error?.message}`;
    if (ended.state !== state) report([{ promise, path: `pools/${this.pool}`, text }]);
    return ended;
  }

  forget(tasks: readonly Planned[]): void {
    this.#audit.forget(tasks);
  }
}
