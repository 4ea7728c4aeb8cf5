import { Notifier } from "../../../lib/async/notifier.ts";
import type { Lease } from "../store/store.ts";

/** Receipts are not urgent, so they wait this long for a lease to travel with. */
const RECEIPT_DELAY_MS = 25;
/** A worker that leaves this many receipts unread is cut off. */
const MAX_RECEIPTS = 100_000;

export interface ThreadPlan {
  readonly count: number;
  readonly maxTasksEach: number;
}

export interface Delivery {
  leases: readonly Lease[];
  /** How many of the first leases start at once. The others are ahead. */
  starting: number;
  recall: boolean;
  readonly aborts: string[];
  readonly recorded: string[];
  readonly saved: { leaseId: string; refusal: string }[];
  /** Set only if the plan has changed. */
  threads: ThreadPlan | undefined;
  /** Whether it is the last, because the worker has had all its tasks. */
  retired: boolean;
}

function emptyDelivery(retired = false): Delivery {
  return {
    leases: [],
    starting: 0,
    recall: false,
    aborts: [],
    recorded: [],
    saved: [],
    threads: undefined,
    retired,
  };
}

/** What waits to go down one Work stream. It holds at most one batch of leases. */
export class Outbox {
  readonly #notifier = new Notifier();
  readonly #closed = new AbortController();
  readonly #onRoom: () => void;
  #next = emptyDelivery();
  #threads: ThreadPlan | undefined;
  #receiptTimer: NodeJS.Timeout | undefined;
  #urgent = false;
  #roomAwaited = false;

  /** `onRoom` is called when it can take leases again, after `hasRoom` has said no. */
  constructor(onRoom: () => void) {
    this.#onRoom = onRoom;
  }

  /** Fires when the stream must end. */
  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  hasRoom(): boolean {
    this.#roomAwaited = this.#next.leases.length > 0;
    return !this.#roomAwaited && !this.closed.aborted;
  }

  recall(): void {
    this.#next.recall = true;
    this.#send();
  }

  lease(leases: readonly Lease[], starting: number): void {
    this.#next.leases = leases;
    this.#next.starting = starting;
    this.#send();
  }

  abort(lease: string): void {
    this.#next.aborts.push(lease);
    this.#send();
  }

  receipt(lease: string): void {
    if (this.closed.aborted) return;
    if (this.#next.recorded.push(lease) > MAX_RECEIPTS) this.#closed.abort();
    this.#receiptTimer ??= setTimeout(() => {
      this.#receiptTimer = undefined;
      if (this.#next.recorded.length > 0) this.#send();
    }, RECEIPT_DELAY_MS);
  }

  saved(leaseId: string, refusal: string): void {
    if (this.closed.aborted) return;
    if (this.#next.saved.push({ leaseId, refusal }) > MAX_RECEIPTS) this.#closed.abort();
    this.#send();
  }

  planThreads(plan: ThreadPlan): void {
    if (plan.count === this.#threads?.count && plan.maxTasksEach === this.#threads.maxTasksEach) return;
    this.#threads = plan;
    this.#next.threads = plan;
    this.#send();
  }

  retire(): void {
    this.#next.retired = true;
    this.#send();
  }

  deliveries(signal: AbortSignal): AsyncGenerator<Delivery> {
    return this.#notifier.stream(() => (this.#urgent ? this.#take() : undefined), signal);
  }

  /** Ends the stream, and returns the leases that were never sent. */
  close(): readonly Lease[] {
    this.#closed.abort();
    clearTimeout(this.#receiptTimer);
    return this.#take().leases;
  }

  #send(): void {
    this.#urgent = true;
    this.#notifier.notify();
  }

  #take(): Delivery {
    const delivery = this.#next;
    this.#next = emptyDelivery(delivery.retired);
    this.#urgent = false;
    if (this.#roomAwaited) queueMicrotask(this.#onRoom);
    this.#roomAwaited = false;
    return delivery;
  }
}
