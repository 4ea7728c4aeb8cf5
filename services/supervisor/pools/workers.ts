import { parseWorkerPath, workerPath } from "../../../lib/tree-path.ts";
import { plainProcess } from "../config/plan.ts";
import type { Plan, Tree } from "../tree/model.ts";
import { isLive } from "../tree/model.ts";
import type { Step } from "../tree/step.ts";
import { notesOf } from "../tree/step.ts";
import { describeFault, describeNote } from "../tree/wording.ts";

export interface WorkerName {
  readonly pool: string;
  readonly slot: number;
  readonly incarnation: string;
}

export interface Worker extends WorkerName {
  readonly path: string;
  run: number;
  wanted: boolean;
  /** We are stopping it though it is wanted, because its drain took too long or its run was lost. */
  evicted: boolean;
  end: { readonly reason: string; readonly onPurpose: boolean } | null;
}

/**
 * The workers that are wanted or still alive. An incarnation, which is the pool-manager's id for one life of a
 * worker, is spawned at most once.
 */
export class Workers {
  readonly #table = new Map<string, Worker>();

  /** Picks up where the last supervisor left off. */
  constructor(tree: Tree) {
    for (const [path, { spec, phase, leaving, lastRun }] of tree.nodes) {
      const name = parseWorkerPath(path);
      if (!name || spec.kind !== "process") continue;
      if (isLive(phase)) this.#add({ ...name, incarnation: phase.definition }).run = phase.run;
      if (leaving) continue;
      const worker = this.#add({ ...name, incarnation: spec.definition });
      worker.wanted = true;
      if (phase.kind === "done" && phase.cause.kind === "failure") {
        worker.run = lastRun;
        worker.end = { reason: describeFault(phase.cause.failure.fault), onPurpose: false };
      }
    }
  }

  get all(): Worker[] {
    return [...this.#table.values()];
  }

  alive(pool?: string): Worker[] {
    return this.all.filter(
      (worker) => worker.run > 0 && !worker.end && (pool === undefined || worker.pool === pool),
    );
  }

  /** Ends the workers whose runs left no process, through no fault of theirs. The tree would otherwise start them again. */
  endLost(isLost: (run: number) => boolean): void {
    const end = { reason: "was starting when the last supervisor ended", onPurpose: true };
    for (const worker of this.alive()) if (isLost(worker.run)) Object.assign(worker, { evicted: true, end });
  }

  want(names: readonly WorkerName[]): void {
    // If two workers are wanted in the same slot, the later one wins.
    const wanted = new Set(
      new Map(names.map((name) => [`${name.pool}/${name.slot}`, this.#add(name)])).values(),
    );
    for (const worker of this.#table.values()) worker.wanted = wanted.has(worker);
    this.#prune();
  }

  /** Follows the runs of workers through a step of the tree, and says whether any changed. */
  follow(step: Step): boolean {
    let changed = false;
    for (const note of notesOf(step)) {
      if (!note.path.startsWith("pools/")) continue;
      const phase = step.tree.nodes.get(note.path)?.phase;
      if (note.kind === "started" && phase && isLive(phase)) {
        const worker = this.#table.get(`${note.path} ${phase.definition}`);
        if (worker) Object.assign(worker, { run: note.run, end: null });
      } else if (note.kind === "stopped" || note.kind === "exited" || note.kind === "failed") {
        const worker = this.all.find(({ run }) => run === note.run);
        if (worker) worker.end ??= { reason: describeNote(note), onPurpose: note.kind === "stopped" };
      } else continue;
      changed = true;
    }
    if (changed) this.#prune();
    return changed;
  }

  plansOf(pool: string): Plan[] {
    return this.all
      .filter((worker) => worker.pool === pool && worker.wanted && !worker.evicted)
      .sort((a, b) => a.slot - b.slot)
      .map(({ path, incarnation }) => plainProcess(path, incarnation, { restart: "temporary" }));
  }

  #add({ pool, slot, incarnation }: WorkerName): Worker {
    const path = workerPath(pool, slot);
    const key = `${path} ${incarnation}`;
    const worker = this.#table.get(key) ?? {
      pool,
      slot,
      incarnation,
      path,
      run: 0,
      wanted: false,
      evicted: false,
      end: null,
    };
    this.#table.set(key, worker);
    return worker;
  }

  #prune(): void {
    for (const [key, { wanted, run, end }] of this.#table)
      if (!wanted && (run === 0 || end)) this.#table.delete(key);
  }
}
