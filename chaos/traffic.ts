import { type Task, TaskState } from "../gen/heartwood/pool/v1/pool_pb.ts";
import { sleep } from "../lib/async/wait.ts";
import { RpcError, Status } from "../lib/rpc/errors.ts";
import type { Heartwood } from "../sdk/connect.ts";
import type { Random } from "../test/simulation/random.ts";
import type { CheckPoller } from "./check-poller.ts";
import type { Violation } from "./checks/evidence.ts";
import { type Acknowledged, problemWith, type Reading } from "./checks/tasks.ts";
import { isPassing } from "./features/context.ts";
import type { Sandbox } from "./sandbox.ts";
import { RETENTION_MS } from "./scenario.ts";

const ROUND_MS = 500;
const BATCH = 5;
/** Submitting pauses while this many tasks have no outcome. */
const MAX_UNFINISHED = 200;
/** An outcome is read again after this long, in which the pool-manager may have been killed. */
const SECOND_READ_MS = 10_000;
/** The share of each kind of task. The rest are `work`. */
const SHARES = { crashing: 0.002, doomed: 0.01, flaky: 0.03, forking: 0.01 };

interface Tracked extends Acknowledged {
  ended?: Reading;
  /** It had not ended by then, so its retention began later. */
  unfinishedAtMs: number;
  readAtMs: number;
}

function readingOf(task: Task | undefined): Reading {
  const json = task?.result?.kind.case === "json" ? task.result.kind.value : "";
  if (task?.state === TaskState.SUCCEEDED) return { state: "succeeded", outcome: json };
  if (task?.state === TaskState.DEAD) return { state: "dead", outcome: task.error?.message ?? "" };
  return task?.state === TaskState.CANCELLED ? { state: "cancelled", outcome: "" } : { state: "unfinished" };
}

/** Feeds one pool, and follows each task that it acknowledges until its outcome has been read twice. A dead one is then discarded. */
export class Traffic {
  /** `expired` counts the tasks that could not be read again within their retention. */
  readonly counts = { acknowledged: 0, confirmed: 0, expired: 0 };
  readonly #pool: string;
  readonly #sandbox: Sandbox;
  readonly #poller: CheckPoller;
  readonly #api: Heartwood;
  readonly #random: Random;
  readonly #report: (violations: Violation[]) => void;
  readonly #open = new Map<string, Tracked>();
  readonly #toDiscard = new Set<string>();
  #batch: Acknowledged[] = [];
  #batchAtMs = 0;

  constructor(
    pool: string,
    sandbox: Sandbox,
    poller: CheckPoller,
    api: Heartwood,
    random: Random,
    report: (violations: Violation[]) => void,
  ) {
    this.#pool = pool;
    this.#sandbox = sandbox;
    this.#poller = poller;
    this.#api = api;
    this.#random = random;
    this.#report = report;
  }

  /** What it still waits for. */
  unsettled(): string[] {
    const [first] = this.#open.keys();
    return [
      ...(first ? [`${this.#open.size} tasks have no confirmed outcome, such as ${first}`] : []),
      ...[...this.#toDiscard].map((id) => `the dead task ${id} has not been discarded`),
      ...(this.#batch.length > 0 ? [`the pool ${this.#pool} does not acknowledge tasks`] : []),
    ];
  }

  /** Submits until `calm` fires, and reads until `over` does. */
  async run(calm: AbortSignal, over: AbortSignal): Promise<void> {
    for (; !over.aborted; await sleep(ROUND_MS, over)) {
      try {
        if (!calm.aborted && this.#batch.length === 0) this.#draw();
        if (this.#batch.length > 0) await this.#submit();
        const due = [...this.#open].filter(([, task]) => this.#isDue(task, calm));
        const reads = await Promise.allSettled(due.map(([id, task]) => this.#read(id, task)));
        for (const read of reads) if (read.status === "rejected") throw read.reason;
        for (const id of this.#toDiscard) await this.#discard(id);
      } catch (error) {
        if (!isPassing(error) && !over.aborted) throw error;
      }
    }
  }

  /** A dead task is left as it is until `check` has named it. */
  #isDue({ ended, readAtMs }: Tracked, calm: AbortSignal): boolean {
    if (ended?.state === "dead" && !this.#poller.hasNamed(`pools/${this.#pool}`, readAtMs)) return false;
    return !ended || calm.aborted || Date.now() - readAtMs > SECOND_READ_MS;
  }

  #draw(): void {
    if ([...this.#open.values()].filter((task) => !task.ended).length >= MAX_UNFINISHED) return;
    this.#batchAtMs = Date.now();
    this.#batch = Array.from({ length: BATCH }, (_, index) => ({
      name: Object.entries(SHARES).find(([, share]) => this.#random.chance(share))?.[0] ?? "work",
      number: this.counts.acknowledged + index,
    }));
    // So that the shortest run has a dead task too.
    if (this.counts.acknowledged === 0) this.#batch[0] = { name: "doomed", number: 0 };
  }

  /** Each batch is sent until it is acknowledged, and then once more: its keys must give the same ids. */
  async #submit(): Promise<void> {
    const batch = this.#batch;
    const tasks = batch.map(({ name, number }) => ({
      name,
      key: String(number),
      payload: { kind: { case: "json" as const, value: JSON.stringify({ number }) } },
    }));
    const { ids } = await this.#api.pools.submitTasks({ pool: this.#pool, tasks });
    this.#batch = [];
    this.counts.acknowledged += batch.length;
    for (const [index, task] of batch.entries())
      this.#open.set(ids[index] ?? "", { ...task, unfinishedAtMs: this.#batchAtMs, readAtMs: 0 });
    const again = await this.#api.pools.submitTasks({ pool: this.#pool, tasks });
    if (String(again.ids) !== String(ids) && Date.now() - this.#batchAtMs < RETENTION_MS)
      this.#violation(`the keys of the tasks ${ids} were given to ${again.ids} as well`);
  }

  async #read(id: string, task: Tracked): Promise<void> {
    const askedAtMs = Date.now();
    const reading = await this.#api.pools.getTask({ id }).then(
      (response) => readingOf(response.task),
      (error): Reading => {
        if (error instanceof RpcError && error.code === Status.NOT_FOUND) return { state: "missing" };
        throw error;
      },
    );
    // An outcome is shown a little after its time was taken, hence the margin.
    const mayExpire = reading.state === "missing" && task.name !== "doomed";
    const expired = mayExpire && Date.now() - task.unfinishedAtMs > RETENTION_MS * 0.75;
    const problem = expired ? undefined : problemWith(task, reading);
    if (problem) this.#violation(`the task ${id} ${problem}`);
    else if (expired) this.counts.expired++;
    else if (task.ended) this.counts.confirmed++;
    if (!problem && reading.state === "dead") {
      this.#note(task.ended ? "mend" : "break", id);
      if (task.ended) this.#toDiscard.add(id);
    }
    if (problem || expired || task.ended) this.#open.delete(id);
    else if (reading.state === "unfinished") task.unfinishedAtMs = askedAtMs;
    else [task.ended, task.readAtMs] = [reading, askedAtMs];
  }

  /** An earlier call may have been carried out, and its answer lost. */
  async #discard(id: string): Promise<void> {
    await this.#api.pools.discardTask({ id }).catch((error) => {
      if (!(error instanceof RpcError && error.code === Status.NOT_FOUND)) throw error;
    });
    this.#toDiscard.delete(id);
  }

  #note(kind: "break" | "mend", task: string): void {
    this.#sandbox.note({ kind, path: `pools/${this.#pool}`, task, atMs: Date.now() });
  }

  #violation(text: string): void {
    this.#report([{ promise: "one outcome for each task", path: `pools/${this.#pool}`, text }]);
  }
}
