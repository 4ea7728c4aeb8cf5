import { ownEnvironment } from "../../../lib/config/environment.ts";
import { fillQueue } from "../../../lib/config/queue.ts";
import { describeProblem } from "../../../lib/config/resolve.ts";
import type { Config, PoolConfig } from "../../../lib/config/types.ts";
import { type Store, StoredValue } from "../state/store.ts";

const MAX_REMOVED = 100;

export interface QueueAddress {
  readonly queueUrl: string;
  readonly queueProblem: string;
}

/**
 * The Redis of each pool that has a `queue`. It is remembered after the pool is removed, so that the pool-manager can
 * reach the tasks that are left there. The URL is stored as it was written, with no variable filled in.
 */
export class QueueAddresses {
  readonly #written: StoredValue<readonly Pick<PoolConfig, "name" | "queue" | "env">[]>;
  #filled = new Map<string, QueueAddress>();

  constructor(store: Store) {
    this.#written = new StoredValue(store, "pool-queues", []);
  }

  get all(): ReadonlyMap<string, QueueAddress> {
    return this.#filled;
  }

  refresh({ folder, pools }: Config): void {
    const removed = this.#written.value.filter(({ name }) => !pools.some((pool) => pool.name === name));
    const present = pools.flatMap(({ name, queue, env }) => (queue ? { name, queue, env } : []));
    this.#written.set([...removed.slice(-MAX_REMOVED), ...present]);
    const filled = new Map<string, QueueAddress>();
    for (const pool of this.#written.value) {
      const { url, problems } = fillQueue(folder, pool, ownEnvironment());
      // A removed pool's variables may have gone with it, or name another Redis by now.
      const before = removed.includes(pool) ? this.#filled.get(pool.name) : undefined;
      const now = { queueUrl: url, queueProblem: problems.map(describeProblem).join("; ") };
      filled.set(pool.name, before?.queueUrl ? before : now);
    }
    this.#filled = filled;
  }
}
