// The rules about a pool's attempts: groups, rates, checkpoints, delays and cancels. A slow machine cannot break one.
import { RATE } from "../scenario.ts";
import { nameOf, type RunId, type Violation } from "./evidence.ts";

/** A line that a task wrote, with the run of its worker. */
export interface AttemptLine extends RunId {
  readonly kind: "began" | "saved" | "postponed" | "finished";
  readonly key: string;
  /** The checkpoint that it began with or has saved, or the milliseconds for which it asks to wait. */
  readonly value: number;
  readonly atMs: number;
}

/** What the run knows of a task before it submits it. */
export interface Planned {
  readonly key: string;
  /** The key of the task before it in its group. */
  readonly after?: string;
  /** Set if it is cancelled before its turn. */
  readonly neverRuns?: boolean;
}

interface Followed extends Planned {
  readonly plannedAtMs: number;
  saved: number;
  latest?: AttemptLine;
  finishedAtMs?: number;
}

export interface AttemptRules {
  readonly isRated: boolean;
  /** Whether an attempt in this worker may be cut short. */
  readonly mayCutShort: (worker: RunId) => boolean;
}

/** Follows the lines that one pool's tasks write, in their order. */
export class AttemptAudit {
  readonly #rules: AttemptRules;
  readonly #tasks = new Map<string, Followed>();
  /** For each recent attempt, a time before which it cannot have been leased. */
  #earliestMs: number[] = [];

  constructor(rules: AttemptRules) {
    this.#rules = rules;
  }

  plan(tasks: readonly Planned[], nowMs: number): void {
    for (const task of tasks) this.#tasks.set(task.key, { ...task, plannedAtMs: nowMs, saved: 0 });
  }

  forget(tasks: readonly Planned[]): void {
    for (const { key } of tasks) this.#tasks.delete(key);
  }

  latest(key: string): AttemptLine | undefined {
    return this.#tasks.get(key)?.latest;
  }

  hear(line: AttemptLine): Violation[] {
    const task = this.#tasks.get(line.key);
    // A worker that was told to give up an attempt can still write, after another attempt has ended the task.
    if (!task) return [];
    const broken = line.kind === "began" ? this.#brokenBy(line, task) : [];
    task.latest = line;
    if (line.kind === "saved") task.saved = Math.max(task.saved, line.value);
    if (line.kind === "finished") task.finishedAtMs ??= line.atMs;
    return broken.map(([promise, text]) => ({
      promise,
      path: line.path,
      text: `the task ${line.key} began in ${nameOf(line)} ${text}`,
    }));
  }

  #brokenBy(line: AttemptLine, task: Followed): [Violation["promise"], string][] {
    const { latest, saved } = task;
    const before = this.#tasks.get(task.after ?? "");
    const next = [...this.#tasks.values()].find(({ after }) => after === task.key);
    const earliestMs = Math.max(task.plannedAtMs, before?.finishedAtMs ?? 0);
    this.#earliestMs = [...this.#earliestMs, earliestMs].filter((atMs) => atMs > line.atMs - RATE.perMs);
    const isEarly =
      latest?.kind === "postponed" && latest.run === line.run && line.atMs < latest.atMs + latest.value;
    const isCutShort = latest?.kind === "began" && !this.#rules.mayCutShort(latest);
    const rules: [boolean, Violation["promise"], string][] = [
      [task.neverRuns === true, "a cancelled task stops", "although it had been cancelled"],
      [
        before !== undefined && !before.finishedAtMs,
        "a group runs in order",
        `before ${task.after} finished`,
      ],
      [next?.latest !== undefined, "a group runs in order", `after ${next?.key} had begun`],
      [line.value < saved, "a checkpoint is kept", `from step ${line.value}, and had saved step ${saved}`],
      [isEarly, "a rate holds", "before the time that it had asked for"],
      [
        this.#rules.isRated && this.#earliestMs.length > RATE.max,
        "a rate holds",
        `as attempt ${this.#earliestMs.length} within ${RATE.perMs} ms`,
      ],
      [isCutShort, "a pool scales", `again, and nothing was done to ${latest && nameOf(latest)}`],
    ];
    return rules.flatMap(([isBroken, promise, text]) => (isBroken ? [[promise, text]] : []));
  }
}
