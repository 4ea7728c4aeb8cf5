import type { MessageInitShape } from "@bufbuild/protobuf";
import type {
  Lease,
  Outcome,
  WorkRequestSchema,
  WorkResponse,
} from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { toDuration } from "../../../lib/rpc/time.ts";
import type { PoolClient } from "../../../lib/tasks/client.ts";
import { fromData, sizeOf, toData } from "../../../lib/tasks/data.ts";
import { batchLength } from "../../../lib/tasks/limits.ts";
import { PendingCheckpoints } from "./checkpoints.ts";
import { AHEAD_WINDOW_MS, Prefetch } from "./prefetch.ts";
import type { Reporter, Result, Runner, Running } from "./runner.ts";

const OUTCOMES_PER_MESSAGE = 1000;
const PROGRESS_INTERVAL_MS = 100;

type Request = MessageInitShape<typeof WorkRequestSchema>;

/** What one stream has yet to be told. */
interface Unsent {
  hello: boolean;
  readonly outcomes: [lease: string, result: Result][];
  readonly returned: string[];
  answer: boolean;
  /** What it was last told of these two. */
  capacity: number | undefined;
  ahead: number;
}

function bytesOf(result: Result): number {
  return "value" in result ? sizeOf(result.value) : sizeOf(result.error.message) + sizeOf(result.error.stack);
}

function outcomeOf([leaseId, result]: [string, Result]) {
  if ("value" in result)
    return {
      $typeName: "heartwood.pool.v1.Outcome",
      leaseId,
      result: toData(result.value),
    } satisfies Outcome;
  const { later, ...error } = result.error;
  const retryAfter = later && toDuration(later.afterMs);
  return { leaseId, error: { ...error, retryAfter, rateLimited: later?.rateLimited } };
}

/** The worker's side of Work. It keeps each outcome until that is recorded, across any number of streams. */
export class WorkSession {
  readonly #pool: string;
  readonly #runner: Runner;
  readonly #starter: Pick<Runner, "start">;
  readonly #notifier = new Notifier();
  #running = new Map<string, Running>();
  readonly #unrecorded = new Map<string, Result>();
  /** Leases that crossed with the news that it is leaving, until the pool-manager has taken them back. */
  readonly #declined = new Set<string>();
  readonly #progress = new Map<string, { fraction: number; message: string }>();
  readonly #checkpoints = new PendingCheckpoints();
  readonly #prefetch = new Prefetch();
  readonly #ahead: Lease[] = [];
  #startedAtMs = 0;
  /** Turns of the event loop until every request so far has been handed to the operating system. */
  #turnsToFlush = 0;
  #unsent: Unsent | undefined;
  #progressTimer: NodeJS.Timeout | undefined;
  #progressDue = false;
  #isNotifying = false;
  #leaving = false;

  constructor(pool: string, runner: Runner, starter: Pick<Runner, "start"> = runner) {
    this.#pool = pool;
    this.#runner = runner;
    this.#starter = starter;
    if (runner.threads) runner.threads.onChange = () => this.#notifySoon();
  }

  /** Works over one stream, until that ends. */
  async serve(client: PoolClient, signal: AbortSignal): Promise<void> {
    const unsent: Unsent = {
      hello: true,
      outcomes: [...this.#unrecorded],
      returned: [],
      answer: true,
      capacity: undefined,
      ahead: 0,
    };
    this.#unsent = unsent;
    try {
      // The sending half outlasts the stream by a moment, and must not take a checkpoint that the next has to send.
      const next = () => (this.#unsent === unsent ? this.#nextRequest(unsent) : undefined);
      const requests = this.#notifier.stream(next, signal);
      for await (const response of client.work(requests, { signal })) this.#receive(response, unsent);
    } finally {
      // The next stream's hello leaves them out, which frees them.
      this.#unsent = undefined;
      this.#checkpoints.resend();
      this.#returnAhead();
    }
  }

  /**
   * Aborts what is running, and resolves once that has ended and earlier outcomes are recorded. The
   * aborted attempts are not reported, since it is not their failure.
   */
  async leave(signal: AbortSignal): Promise<void> {
    this.#leaving = true;
    this.#returnAhead();
    for (const running of this.#running.values()) running.abort();
    this.#notifier.notify();
    await this.#notifier.until(
      () => this.#running.size + this.#unrecorded.size + this.#declined.size === 0,
      signal,
    );
  }

  /** Fails the running task, if there is one, with this result. False with several: the culprit is not known. */
  blame(result: Result): boolean {
    const [lease, ...others] = this.#running.keys();
    if (others.length > 0) return false;
    if (lease !== undefined) this.#end(lease, result);
    return true;
  }

  #receive({ leases, aborts, recorded, threads, recall, saved }: WorkResponse, unsent: Unsent): void {
    for (const { leaseId, refusal } of saved) this.#checkpoints.answer(leaseId, refusal);
    for (const lease of recorded) {
      this.#unrecorded.delete(lease);
      this.#declined.delete(lease);
    }
    if (threads) this.#runner.threads?.plan(threads.count, threads.maxTasksEach);
    for (const lease of leases) {
      if (this.#leaving || lease.ahead) this.#ahead.push(lease);
      else this.#start(lease);
    }
    if (recall || aborts.length > 0 || this.#leaving) this.#returnAhead();
    else this.#startNext();
    for (const lease of aborts) this.#running.get(lease)?.abort();
    if (aborts.length > 0) unsent.answer = true;
    if (saved.length > 0) this.#notifier.notify();
  }

  /**
   * Starts the next of the leases that came ahead, once the outcome before it has left this process. So the
   * pool-manager knows which task is running even if that one blocks the event loop for good.
   */
  #startNext(): void {
    const [next] = this.#ahead;
    if (!next) return;
    if (this.#prefetch.ahead === 0 || performance.now() - this.#startedAtMs > AHEAD_WINDOW_MS)
      this.#returnAhead();
    else if (this.#running.size + this.#turnsToFlush === 0 && this.#unsent?.outcomes.length === 0) {
      this.#ahead.shift();
      this.#start(next);
    }
  }

  #returnAhead(): void {
    this.#prefetch.reset();
    for (const { id } of this.#ahead.splice(0)) {
      this.#unsent?.returned.push(id);
      if (this.#leaving) this.#declined.add(id);
    }
    this.#notifier.notify();
  }

  /** Node.js writes one request to the socket in each turn, just before it runs the immediates. */
  #awaitFlush(): void {
    const turn = (): void => {
      if (--this.#turnsToFlush > 0) setImmediate(turn);
      else this.#startNext();
    };
    if (++this.#turnsToFlush === 1) setImmediate(turn);
  }

  #start({ id, taskId, name, attempt, payload, group, checkpoint }: Lease): void {
    let ended = false;
    this.#startedAtMs = performance.now();
    const reporter: Reporter = {
      progress: (fraction, message) => {
        if (ended) return;
        this.#progress.set(id, { fraction, message });
        this.#progressTimer ??= setTimeout(() => {
          this.#progressTimer = undefined;
          this.#progressDue = true;
          this.#notifier.notify();
        }, PROGRESS_INTERVAL_MS);
      },
      save: (value) => {
        if (ended) return Promise.reject(new Error("the checkpoint was not saved: its attempt has ended"));
        this.#notifySoon();
        return this.#checkpoints.add(id, value);
      },
    };
    const saved = checkpoint && fromData(checkpoint);
    const input = { taskId, name, attempt, payload: fromData(payload), group: group || undefined, saved };
    const running = this.#starter.start(input, reporter);
    this.#running.set(id, running);
    void running.result.then((result) => {
      ended = true;
      // The outcome ends the lease, so it must not overtake a checkpoint.
      const saving = this.#checkpoints.answered(id);
      if (saving) void saving.then(() => this.#end(id, result));
      else this.#end(id, result);
    });
  }

  #end(lease: string, result: Result): void {
    this.#running.delete(lease);
    this.#progress.delete(lease);
    if (!this.#leaving) {
      this.#unrecorded.set(lease, result);
      this.#unsent?.outcomes.push([lease, result]);
    }
    if (this.#running.size > 0) {
      this.#notifySoon();
      return;
    }
    // Once a map's table is in V8's old heap, all that passes through the map is copied there too. A new one is young.
    this.#running = new Map();
    this.#prefetch.ended(performance.now() - this.#startedAtMs, bytesOf(result) + lease.length);
    if (this.#prefetch.ahead === 0 && this.#ahead.length > 0) this.#returnAhead();
    this.#notifier.notify();
  }

  /** Lets the tasks that end in this turn of the event loop share one message. */
  #notifySoon(): void {
    if (this.#isNotifying) return;
    this.#isNotifying = true;
    setImmediate(() => {
      this.#isNotifying = false;
      this.#notifier.notify();
    });
  }

  #nextRequest(unsent: Unsent): Request | undefined {
    const capacity = this.#leaving ? 0 : this.#runner.threads?.ready;
    const hasProgress = this.#progressDue && this.#progress.size > 0;
    const { ahead } = this.#prefetch;
    const hasChanged = capacity !== unsent.capacity || ahead !== unsent.ahead;
    const hasNews = unsent.answer || unsent.outcomes.length + unsent.returned.length > 0;
    const hasCheckpoints = this.#checkpoints.hasUnsent;
    if (!hasNews && !hasChanged && !hasProgress && !hasCheckpoints) return undefined;
    if (ahead > 0) this.#awaitFlush();
    const outcomes = unsent.outcomes.splice(
      0,
      batchLength(unsent.outcomes, ([, result]) => bytesOf(result), OUTCOMES_PER_MESSAGE),
    );
    const request: Request = {
      hello: unsent.hello
        ? { pool: this.#pool, heldLeases: [...this.#running.keys(), ...this.#unrecorded.keys()] }
        : undefined,
      outcomes: outcomes.map(outcomeOf),
      // A batch of each would not fit one message.
      checkpoints:
        hasCheckpoints && outcomes.length === 0
          ? this.#checkpoints.take().map(([leaseId, value]) => ({ leaseId, value: toData(value) }))
          : undefined,
      progress: [...this.#progress].map(([leaseId, progress]) => ({ leaseId, progress })),
      returned: unsent.returned.splice(0),
      capacity,
      ahead: ahead === unsent.ahead ? undefined : ahead,
    };
    Object.assign(unsent, { hello: false, answer: false, capacity, ahead });
    this.#progress.clear();
    this.#progressDue = false;
    return request;
  }
}
