import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Lease, WorkRequestSchema, WorkResponse } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { Bell } from "../../../lib/async/bell.ts";
import type { PoolClient } from "../../../lib/tasks/client.ts";
import { fromData, sizeOf, toData } from "../../../lib/tasks/data.ts";
import { batchLength } from "../../../lib/tasks/limits.ts";
import type { Result, Runner, Running } from "./runner.ts";

const OUTCOMES_PER_MESSAGE = 1000;
const PROGRESS_INTERVAL_MS = 100;

type Request = MessageInitShape<typeof WorkRequestSchema>;

/** What one stream has yet to be told. */
interface Unsent {
  hello: boolean;
  readonly outcomes: [lease: string, result: Result][];
  answer: boolean;
  capacity: number | undefined;
}

function bytesOf([, result]: [string, Result]): number {
  return "value" in result ? sizeOf(result.value) : sizeOf(result.error.message) + sizeOf(result.error.stack);
}

/** The worker's side of Work. It keeps each outcome until that is recorded, across any number of streams. */
export class WorkSession {
  readonly #pool: string;
  readonly #runner: Runner;
  readonly #bell = new Bell();
  readonly #running = new Map<string, Running>();
  readonly #unrecorded = new Map<string, Result>();
  /** Leases that crossed with the news that it is leaving, until the pool-manager has taken them back. */
  readonly #declined = new Set<string>();
  readonly #progress = new Map<string, { fraction: number; message: string }>();
  #unsent: Unsent | undefined;
  #progressTimer: NodeJS.Timeout | undefined;
  #progressDue = false;
  #ringing = false;
  #leaving = false;

  constructor(pool: string, runner: Runner) {
    this.#pool = pool;
    this.#runner = runner;
    if (runner.threads) runner.threads.onChange = () => this.#ringSoon();
  }

  /** Works over one stream, until that ends. */
  async serve(client: PoolClient, signal: AbortSignal): Promise<void> {
    const unsent: Unsent = {
      hello: true,
      outcomes: [...this.#unrecorded],
      answer: true,
      capacity: undefined,
    };
    this.#unsent = unsent;
    try {
      const requests = this.#bell.stream(() => this.#nextRequest(unsent), signal);
      for await (const response of client.work(requests, { signal })) {
        this.#receive(response, unsent);
        // The next stream's hello leaves the declined leases out, which frees them at no cost.
        if (this.#leaving && response.leases.length > 0) return;
      }
    } finally {
      this.#unsent = undefined;
    }
  }

  /**
   * Aborts what is running, and resolves once that has ended and earlier outcomes are recorded. The
   * aborted attempts are not reported, since it is not their failure.
   */
  async leave(signal: AbortSignal): Promise<void> {
    this.#leaving = true;
    for (const running of this.#running.values()) running.abort();
    this.#bell.ring();
    await this.#bell.until(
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

  #receive({ leases, aborts, recorded, threads }: WorkResponse, unsent: Unsent): void {
    for (const lease of recorded) {
      this.#unrecorded.delete(lease);
      this.#declined.delete(lease);
    }
    if (threads) this.#runner.threads?.plan(threads.count, threads.maxTasksEach);
    for (const lease of leases) {
      if (this.#leaving) this.#declined.add(lease.id);
      else this.#start(lease);
    }
    for (const lease of aborts) this.#running.get(lease)?.abort();
    if (aborts.length > 0) unsent.answer = true;
    if (aborts.length > 0 || this.#leaving) this.#bell.ring();
  }

  #start({ id, taskId, name, attempt, payload }: Lease): void {
    let ended = false;
    const running = this.#runner.start(
      { taskId, name, attempt, payload: fromData(payload) },
      (fraction, message) => {
        if (ended) return;
        this.#progress.set(id, { fraction, message });
        this.#progressTimer ??= setTimeout(() => {
          this.#progressTimer = undefined;
          this.#progressDue = true;
          this.#bell.ring();
        }, PROGRESS_INTERVAL_MS);
      },
    );
    this.#running.set(id, running);
    void running.result.then((result) => {
      ended = true;
      this.#end(id, result);
    });
  }

  #end(lease: string, result: Result): void {
    this.#running.delete(lease);
    this.#progress.delete(lease);
    if (!this.#leaving) {
      this.#unrecorded.set(lease, result);
      this.#unsent?.outcomes.push([lease, result]);
    }
    if (this.#running.size === 0) this.#bell.ring();
    else this.#ringSoon();
  }

  /** Lets the tasks that end in this turn of the event loop share one message. */
  #ringSoon(): void {
    if (this.#ringing) return;
    this.#ringing = true;
    setImmediate(() => {
      this.#ringing = false;
      this.#bell.ring();
    });
  }

  #nextRequest(unsent: Unsent): Request | undefined {
    const capacity = this.#leaving ? 0 : this.#runner.threads?.ready;
    const hasProgress = this.#progressDue && this.#progress.size > 0;
    if (!unsent.answer && unsent.outcomes.length === 0 && capacity === unsent.capacity && !hasProgress)
      return undefined;
    const outcomes = unsent.outcomes.splice(0, batchLength(unsent.outcomes, bytesOf, OUTCOMES_PER_MESSAGE));
    const request: Request = {
      hello: unsent.hello
        ? { pool: this.#pool, heldLeases: [...this.#running.keys(), ...this.#unrecorded.keys()] }
        : undefined,
      outcomes: outcomes.map(([leaseId, result]) =>
        "value" in result ? { leaseId, result: toData(result.value) } : { leaseId, error: result.error },
      ),
      progress: [...this.#progress].map(([leaseId, progress]) => ({ leaseId, progress })),
      capacity,
    };
    Object.assign(unsent, { hello: false, answer: false, capacity });
    this.#progress.clear();
    this.#progressDue = false;
    return request;
  }
}
