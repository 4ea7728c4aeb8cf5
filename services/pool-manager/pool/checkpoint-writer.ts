import { sleep } from "../../../lib/async/wait.ts";
import type { Encoded } from "../../../lib/tasks/data.ts";
import { ignoreRefusal, type TaskStore } from "../store/store.ts";

const RETRY_MS = 500;
const NOT_CURRENT =
  "its attempt no longer counts, because the task was cancelled, timed out or was given to another worker";

interface Request {
  readonly value: Encoded;
  /** Whether its worker still holds the lease. */
  readonly isGranted: () => boolean;
  /** The refusal is empty once the checkpoint is on disk. */
  readonly answer: (refusal: string) => void;
}

/** Gets checkpoints into the store in order, and outlasts a full disk or an absent Redis. It holds one for each lease. */
export class CheckpointWriter {
  readonly #store: TaskStore;
  readonly #signal: AbortSignal;
  readonly #latest = new Map<string, Request>();

  constructor(store: TaskStore, signal: AbortSignal) {
    this.#store = store;
    this.#signal = signal;
  }

  write(lease: string, request: Request): void {
    if (!request.isGranted()) {
      request.answer(NOT_CURRENT);
      return;
    }
    const isWriting = this.#latest.has(lease);
    this.#latest.set(lease, request);
    if (!isWriting) void this.#writeLatest(lease);
  }

  async #writeLatest(lease: string): Promise<void> {
    for (
      let request = this.#latest.get(lease);
      request && !this.#signal.aborted;
      request = this.#latest.get(lease)
    ) {
      const isSaved =
        request.isGranted() && (await this.#store.save(lease, request.value).catch(ignoreRefusal));
      if (isSaved === undefined) await sleep(RETRY_MS, this.#signal);
      else if (this.#latest.get(lease) === request) {
        this.#latest.delete(lease);
        request.answer(isSaved ? "" : NOT_CURRENT);
      }
    }
  }
}
