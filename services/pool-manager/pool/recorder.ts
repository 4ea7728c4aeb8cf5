import { sleep } from "../../../lib/async/wait.ts";
import { messageOf } from "../../../lib/errors.ts";
import type { Settlement, TaskStore } from "../store/store.ts";
import type { Recorded } from "./ports.ts";

const RETRY_MS = 500;
/** The longest that an outcome waits for a `flush`. */
const LINGER_MS = 3;
/** No more tasks are leased while this many outcomes wait for the disk. */
const MAX_UNRECORDED = 20_000;

export type Entry = Settlement & Recorded & { readonly worker: string };

/** Gets outcomes into the store, however long it refuses them. */
export class Recorder {
  readonly #store: TaskStore;
  readonly #signal: AbortSignal;
  readonly #onRecorded: (entries: readonly Entry[], applied: readonly boolean[]) => void;
  /** The batches that the store has yet to take. */
  #writing: (readonly Entry[])[] = [];
  /** How many outcomes are not stored yet. */
  #count = 0;
  /** Their leases. It is made on demand, since only a repeated outcome or a new stream asks. */
  #leases: Set<string> | undefined;
  readonly #refusals = new Map<readonly Entry[], string>();
  readonly #batch: Entry[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(
    store: TaskStore,
    signal: AbortSignal,
    onRecorded: (entries: readonly Entry[], applied: readonly boolean[]) => void,
  ) {
    this.#store = store;
    this.#signal = signal;
    this.#onRecorded = onRecorded;
  }

  get isIdle(): boolean {
    return this.#count === 0;
  }

  /** Whether more work would only pile up outcomes in memory. */
  get isBehind(): boolean {
    return this.#refusals.size > 0 || this.#count >= MAX_UNRECORDED;
  }

  /** Why outcomes cannot be stored, if they cannot. */
  get problem(): string | undefined {
    return this.#refusals.values().next().value;
  }

  has(lease: string): boolean {
    this.#leases ??= new Set(this.#unrecorded().map((entry) => entry.lease));
    return this.#leases.has(lease);
  }

  awaits(worker: string): boolean {
    return this.#unrecorded().some((entry) => entry.worker === worker);
  }

  record(entry: Entry): void {
    this.#count += 1;
    this.#leases?.add(entry.lease);
    this.#batch.push(entry);
    this.#timer ??= setTimeout(() => this.flush(), LINGER_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#batch.length > 0) void this.#write(this.#batch.splice(0));
  }

  #unrecorded(): Entry[] {
    return [...this.#writing, this.#batch].flat();
  }

  async #write(batch: readonly Entry[]): Promise<void> {
    this.#writing.push(batch);
    let applied: boolean[] | undefined;
    while (!applied) {
      if (this.#signal.aborted) return;
      try {
        applied = await this.#store.settle(batch);
      } catch (error) {
        this.#refusals.set(batch, messageOf(error));
        await sleep(RETRY_MS, this.#signal);
      }
    }
    this.#refusals.delete(batch);
    this.#writing = this.#writing.filter((other) => other !== batch);
    this.#count -= batch.length;
    this.#leases = undefined;
    this.#onRecorded(batch, applied);
  }
}
