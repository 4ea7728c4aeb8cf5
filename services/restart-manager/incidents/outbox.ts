import { isDeepStrictEqual } from "node:util";
import { Notifier } from "../../../lib/async/notifier.ts";
import { childController, sleep } from "../../../lib/async/wait.ts";
import { type Attempt, failed } from "../../../lib/incidents/attempt.ts";
import type { Notification } from "../../../lib/incidents/notification.ts";
import { nextSendAtMs, rateLimitOf } from "../../../lib/incidents/rate-limits.ts";
import { type Sink, typeOf } from "../../../lib/incidents/sink.ts";
import type { Logger } from "../../../lib/service/log.ts";
import { retryDelayMs } from "../core/delivery.ts";
import type { Store, Table } from "../store.ts";
import type { Send } from "./send.ts";

/** For each sink. Past it, the oldest delivery is dropped and counted. */
export const MAX_WAITING = 10_000;

interface Delivery extends Notification {
  readonly sink: string;
  readonly queuedAtMs: number;
}

/** One sink's queue. */
interface SinkQueue {
  sink: Sink;
  /** Its place in the config. A URL may be a secret, so this is all that names it to users. */
  index: number;
  /** Keys in the outbox table, oldest first. */
  readonly waiting: Set<string>;
  readonly removed: AbortController;
  /** The wait before a retry, and the attempt that it follows. Aborting it cuts it short. */
  pause?: { readonly after: Attempt; readonly controller: AbortController };
  /** Why the last attempt failed. */
  problem?: string;
  deliveredAtMs?: number;
  /** The next attempt waits for this one, since a test may come while a delivery is under way. */
  lastAttempt: Promise<unknown>;
  /** By `performance.now()`, the earliest time at which the sink's rate limit allows the next attempt. */
  sendAtMs: number;
  readonly outcomes: Record<Attempt["outcome"] | "dropped", number>;
}

export type SinkTest = Pick<Outbox["status"][number], "index" | "type" | "problem">;

/** A delivery that a sink refused, and that was dropped. `sink` is its name for users. */
export interface LostDelivery extends Notification {
  readonly sink: string;
  readonly problem: string;
}

function nameOf({ index }: SinkQueue): string {
  return `incidents.sinks[${index}]`;
}

function urlOf(sink: Sink): string | undefined {
  return "url" in sink ? sink.url : undefined;
}

/** The last attempt, for as long as the wait lasts that the sink asked for when that attempt failed. */
function askedWaitOf({ pause }: SinkQueue): Attempt | undefined {
  return pause?.after.retryAfterMs && !pause.controller.signal.aborted ? pause.after : undefined;
}

/**
 * Delivers at least once and in order to each sink, and to each without waiting for another. A delivery that is
 * refused is dropped only once another waits behind it, so a sink that refuses everything is always seen to fail.
 */
export class Outbox {
  /** What it stores shares a commit with the dropping of the delivery. */
  onLostDelivery: (loss: LostDelivery) => void = () => {};
  readonly #store: Store;
  readonly #log: Logger;
  readonly #send: Send;
  readonly #deliveries: Table<Delivery>;
  readonly #queues = new Map<string, SinkQueue>();
  readonly #changed = new Notifier();

  constructor(store: Store, log: Logger, send: Send) {
    this.#store = store;
    this.#log = log;
    this.#send = send;
    this.#deliveries = store.table("outbox");
  }

  get status() {
    return this.#inConfigOrder().map(({ sink, index, waiting, problem, deliveredAtMs, outcomes }) => ({
      index,
      type: typeOf(sink),
      owners: sink.owners,
      deliveredAtMs,
      waiting: waiting.size,
      oldestQueuedAtMs: this.#first(waiting)?.queuedAtMs,
      problem: sink.kind === "unusable" ? sink.problem : problem,
      outcomes,
    }));
  }

  /** Makes these the sinks. The caller saves the store. */
  configure(sinks: readonly Sink[]): void {
    const ids = new Set(sinks.map(({ id }) => id));
    for (const [id, queue] of this.#queues) {
      if (ids.has(id)) continue;
      queue.removed.abort();
      this.#queues.delete(id);
    }
    const orphans = [...this.#deliveries.rows].filter(([, { sink }]) => !ids.has(sink));
    for (const [key] of orphans) this.#deliveries.delete(key);
    if (orphans.length > 0)
      this.#log.warn(`${orphans.length} waiting deliveries were dropped, as their sink has left the config`);

    for (const [index, sink] of sinks.entries()) {
      const queue = this.#queues.get(sink.id) ?? this.#openQueue(sink, index);
      if (!askedWaitOf(queue) || urlOf(sink) !== urlOf(queue.sink)) queue.pause?.controller.abort();
      // A failed test says nothing about a sink that has been changed since.
      if (queue.waiting.size === 0 && !isDeepStrictEqual(sink, queue.sink)) queue.problem = undefined;
      Object.assign(queue, { sink, index });
    }
  }

  /** Whether the sink has yet to take an earlier delivery. */
  isBusy(sink: string): boolean {
    return (this.#queues.get(sink)?.waiting.size ?? 0) > 0;
  }

  /**
   * Makes one attempt to send each sink a test, ahead of what waits for it. A sink that fails its test counts as failing
   * until it takes something.
   */
  test(notificationFor: (sink: Sink) => Notification): Promise<SinkTest[]> {
    const testOne = async (queue: SinkQueue): Promise<SinkTest> => {
      const attempt = askedWaitOf(queue) ?? (await this.#attempt(queue, notificationFor(queue.sink), 0));
      const problem = "problem" in attempt ? attempt.problem : undefined;
      if (queue.waiting.size === 0) queue.problem = problem;
      else if (problem === undefined) queue.pause?.controller.abort();
      return { index: queue.index, type: typeOf(queue.sink), problem };
    };
    return Promise.all(this.#inConfigOrder().map(testOne));
  }

  /** Nothing is sent before the caller yields, so it saves the store first. */
  add(sink: string, notification: Notification, wallMs: number): void {
    const queue = this.#queues.get(sink);
    if (!queue) return;
    const key = `${sink} ${notification.id}`;
    this.#deliveries.set(key, { ...notification, sink, queuedAtMs: wallMs });
    queue.waiting.add(key);
    if (queue.pause?.after.outcome === "refused") queue.pause.controller.abort();
    for (const oldest of queue.waiting) {
      if (queue.waiting.size <= MAX_WAITING) break;
      this.#forget(queue, oldest);
      if (queue.outcomes.dropped++ === 0)
        this.#log.error(`the outbox of ${nameOf(queue)} is full, so its oldest are dropped`);
    }
    this.#changed.notify();
  }

  /** Gives the sinks that answer this long to take what waits, and stops. The rest stays stored. */
  async close(graceMs: number): Promise<void> {
    const queues = [...this.#queues.values()];
    const isIdle = ({ sink, waiting, problem }: SinkQueue): boolean =>
      sink.kind === "pool" || sink.kind === "unusable" || waiting.size === 0 || problem !== undefined;
    await this.#changed.until(() => queues.every(isIdle), AbortSignal.timeout(graceMs));
    for (const queue of queues) queue.removed.abort();
    // A command that is still running has been killed once its attempt ends.
    await Promise.all(queues.map(({ lastAttempt }) => lastAttempt));
  }

  /** Attempts go one at a time, and within the sink's rate limit. */
  #attempt(queue: SinkQueue, notification: Notification, failures: number): Promise<Attempt> {
    const { signal } = queue.removed;
    const attempt = queue.lastAttempt.then(async () => {
      while (!signal.aborted && performance.now() < queue.sendAtMs)
        await sleep(Math.ceil(queue.sendAtMs - performance.now()), signal);
      if (signal.aborted) return failed("it has left the config, or Heartwood is shutting down");
      const result = await this.#send(queue.sink, notification, failures, signal);
      const nowMs = performance.now();
      queue.sendAtMs = nextSendAtMs(rateLimitOf(queue.sink), queue.sendAtMs, nowMs);
      if ("problem" in result) return result;
      queue.deliveredAtMs = Date.now();
      if (result.retryAfterMs) queue.sendAtMs = Math.max(queue.sendAtMs, nowMs + result.retryAfterMs);
      return result;
    });
    queue.lastAttempt = attempt;
    return attempt;
  }

  #inConfigOrder(): SinkQueue[] {
    return [...this.#queues.values()].sort((a, b) => a.index - b.index);
  }

  #first(waiting: ReadonlySet<string>): Delivery | undefined {
    return this.#deliveries.rows.get(waiting.values().next().value ?? "");
  }

  #forget(queue: SinkQueue, key: string): void {
    queue.waiting.delete(key);
    this.#deliveries.delete(key);
  }

  #openQueue(sink: Sink, index: number): SinkQueue {
    const stored = [...this.#deliveries.rows].filter(([, delivery]) => delivery.sink === sink.id);
    const queue: SinkQueue = {
      sink,
      index,
      waiting: new Set(stored.map(([key]) => key)),
      removed: new AbortController(),
      lastAttempt: Promise.resolve(),
      sendAtMs: Number.NEGATIVE_INFINITY,
      outcomes: { delivered: 0, shortened: 0, failed: 0, refused: 0, dropped: 0 },
    };
    this.#queues.set(sink.id, queue);
    void this.#deliver(queue, queue.removed.signal);
    return queue;
  }

  async #deliver(queue: SinkQueue, signal: AbortSignal): Promise<void> {
    let failures = 0;
    while (await this.#changed.until(() => queue.waiting.size > 0, signal)) {
      const delivery = this.#first(queue.waiting);
      if (!delivery || signal.aborted) return;
      const attempt = await this.#attempt(queue, delivery, failures);
      if (signal.aborted) return;
      const isDone = this.#record(queue, delivery, attempt);
      failures = isDone ? 0 : failures + 1;
      const askedMs = "problem" in attempt ? attempt.retryAfterMs : 0;
      if (isDone && askedMs === 0) continue;
      const controller = childController(signal);
      queue.pause = { after: attempt, controller };
      await sleep(Math.max(retryDelayMs(failures, Math.random()), askedMs), controller.signal);
      controller.abort();
    }
  }

  /** Returns whether the delivery has left the queue. */
  #record(queue: SinkQueue, delivery: Delivery, attempt: Attempt): boolean {
    const [name, key] = [nameOf(queue), `${delivery.sink} ${delivery.id}`];
    const problem = "problem" in attempt ? attempt.problem : undefined;
    const isLost = attempt.outcome === "refused" && queue.waiting.size > 1;
    const isDone = problem === undefined || isLost;
    if (attempt.outcome === "shortened") this.#log.warn(`${name} took ${delivery.id} only in its short form`);
    if (problem === undefined && queue.problem !== undefined)
      this.#log.info(`${name} takes deliveries again`);
    if (!isDone && problem !== queue.problem)
      this.#log.warn(`a delivery to ${name} failed, and will be tried again: ${problem}`);
    queue.outcomes[isDone ? attempt.outcome : "failed"] += 1;
    queue.problem = problem;
    if (isDone) this.#forget(queue, key);
    if (isLost) this.onLostDelivery({ ...delivery, sink: name, problem: attempt.problem });
    // Not synced: after a power cut it is sent again, under the same id.
    if (isDone) this.#store.save();
    this.#changed.notify();
    return isDone;
  }
}
