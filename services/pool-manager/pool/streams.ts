import type { Capacity } from "../core/dispatch.ts";
import type { Leases, Worker } from "../core/leases.ts";
import { tasksLeft, tasksPerStream } from "../core/settings.ts";
import type { WorkerSet } from "../core/workers.ts";
import type { WorkerStream } from "./ports.ts";

/** One pool's open streams, and how many more tasks each may be sent. */
export class WorkerStreams {
  /** The workers that the autoscaler wants. */
  wantedWorkers = 0;
  readonly #byWorker = new Map<string, WorkerStream>();
  readonly #workers: WorkerSet;
  readonly #leases: Leases;

  constructor(workers: WorkerSet, leases: Leases) {
    this.#workers = workers;
    this.#leases = leases;
  }

  get all(): WorkerStream[] {
    return [...this.#byWorker.values()];
  }

  get(worker: string): WorkerStream | undefined {
    return this.#byWorker.get(worker);
  }

  add(stream: WorkerStream): void {
    this.#byWorker.set(stream.worker.id, stream);
  }

  delete(worker: string): void {
    this.#byWorker.delete(worker);
  }

  /** How many tasks it can run at once. */
  capacityOf({ worker, offered }: WorkerStream): number {
    return Math.min(offered, tasksPerStream(this.#leases.settings, this.#workersFor(worker)));
  }

  /** Undefined for a worker that is draining. */
  spareCapacityOf(stream: WorkerStream): Capacity | undefined {
    const { id } = stream.worker;
    const allowance = this.#allowance(stream.worker);
    if (allowance === 0 || stream.offered === 0) return undefined;
    const load = this.#leases.load(id);
    const room = stream.outbox.hasRoom() ? allowance : 0;
    const free = Math.max(Math.min(this.capacityOf(stream) - load, room), 0);
    const ahead =
      stream.ahead > 0 && !this.hasEnoughAhead(stream)
        ? Math.max(Math.min(stream.ahead + 1 - load, room) - free, 0)
        : 0;
    const stuck = load > this.#leases.active(id);
    return { worker: id, load, free, ahead, isolating: this.#leases.isolating(id), stuck };
  }

  /** Whether it still has most of the leases that it asked for ahead. */
  hasEnoughAhead({ worker, ahead }: WorkerStream): boolean {
    return ahead > 0 && this.#leases.load(worker.id) > 1 + ahead / 2;
  }

  recall(stream: WorkerStream): void {
    stream.ahead = 0;
    stream.aheadPriority = undefined;
    stream.outbox.recall();
  }

  /** Recalls the leases ahead that are of a lower priority than this. */
  recallBelow(priority: number): void {
    for (const stream of this.#byWorker.values()) {
      if ((stream.aheadPriority ?? priority) < priority && this.#leases.load(stream.worker.id) > 1)
        this.recall(stream);
    }
  }

  /** Tells each process of a thread pool how many threads to keep. */
  planThreads(): void {
    const maxTasksEach = this.#leases.settings.maxTasksPerChild;
    for (const { worker, outbox } of this.#byWorker.values())
      outbox.planThreads({ count: this.#workersFor(worker), maxTasksEach });
  }

  /** Lets go of each outside worker that has had all its tasks, once their outcomes are stored. */
  retireOutsideWorkers(hasUnstored: (worker: string) => boolean): void {
    for (const { worker, outbox } of this.#byWorker.values()) {
      if (worker.spawned || this.#allowance(worker) > 0 || this.#leases.load(worker.id) > 0) continue;
      if (!hasUnstored(worker.id)) outbox.retire();
    }
  }

  #workersFor(worker: Worker): number {
    return worker.spawned ? this.wantedWorkers : this.#leases.settings.maxWorkers;
  }

  #allowance({ id, spawned }: Worker): number {
    const { settings } = this.#leases;
    return spawned ? this.#workers.allowance(id, settings) : tasksLeft(settings, this.#leases.granted(id));
  }
}
