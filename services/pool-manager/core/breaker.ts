// Keeps an outage of what the tasks call from using up every task's attempts.

/** For this long after it opens, a failure costs its task nothing. */
export const FREE_FAILURES_MS = 3_600_000;
/** The gap between two trials is this share of the time for which it has been open, within these bounds. */
const GAP = { share: 1 / 8, leastMs: 250, mostMs: 25_000 } as const;
/** Its multiples, modulo 1, spread evenly over a queue of any length. */
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;

interface Open {
  readonly kind: "open";
  readonly sinceMs: number;
  error: string;
  /** The lease of the trial that is running, or when the next may start. */
  trial: { readonly lease: string } | { readonly notBeforeMs: number };
  /** The unfinished tasks when a trial last took the newest one, and whether the last trial did. */
  newest: { readonly tasks: number; readonly wasLast: boolean };
}

type State = { readonly kind: "closed"; readonly failedTasks: Set<string> } | Open;

export class Breaker {
  #state: State = { kind: "closed", failedTasks: new Set() };
  #spreadTrials = 0;

  /** Undefined while it is closed. */
  get open(): Pick<Open, "sinceMs" | "error"> | undefined {
    return this.#state.kind === "open" ? this.#state : undefined;
  }

  /** The lease of the trial that is running. */
  get trial(): string | undefined {
    return this.#state.kind === "open" && "lease" in this.#state.trial ? this.#state.trial.lease : undefined;
  }

  failuresAreFree(nowMs: number): boolean {
    return this.#state.kind === "open" && nowMs - this.#state.sinceMs < FREE_FAILURES_MS;
  }

  /** Opens it as it was before a restart. */
  restore(sinceMs: number, error: string): void {
    const trial = { notBeforeMs: sinceMs + GAP.leastMs };
    this.#state = { kind: "open", sinceMs, error, trial, newest: { tasks: 0, wasLast: false } };
  }

  close(): void {
    if (this.#state.kind === "open" || this.#state.failedTasks.size > 0)
      this.#state = { kind: "closed", failedTasks: new Set() };
  }

  /** A threshold of 0 never opens it. */
  failed(task: string, error: string, threshold: number, nowMs: number): void {
    if (this.#state.kind === "open") this.#state.error = error;
    else if (threshold > 0 && this.#state.failedTasks.add(task).size >= threshold) this.restore(nowMs, error);
  }

  /**
   * Whether a task should keep its last attempt until others have been tried. When failures are slow, the retries of
   * the first few tasks would otherwise take every worker, and die before enough different tasks had failed.
   */
  shouldSpare(task: string, startable: number): boolean {
    if (this.#state.kind === "open") return false;
    const { failedTasks } = this.#state;
    return failedTasks.size > 1 && failedTasks.has(task) && startable > failedTasks.size;
  }

  /** How long it is until a task may start: 0 if one may now, and infinity while a trial runs. */
  waitMs(nowMs: number): number {
    if (this.#state.kind === "closed") return 0;
    const { trial } = this.#state;
    return "lease" in trial ? Number.POSITIVE_INFINITY : Math.max(trial.notBeforeMs - nowMs, 0);
  }

  /**
   * Where in the queue the next trial's task is, from 0 for the front to 1 for the back. It is the back at first and
   * after new tasks have come, since those are least like the ones that failed. Other trials spread over the queue.
   */
  nextPosition(unfinishedTasks: number): number {
    if (this.#state.kind === "closed") return 0;
    const { tasks, wasLast } = this.#state.newest;
    const takesNewest = unfinishedTasks > tasks && !wasLast;
    this.#state.newest = {
      tasks: takesNewest ? unfinishedTasks : Math.min(tasks, unfinishedTasks),
      wasLast: takesNewest,
    };
    return takesNewest ? 1 : (++this.#spreadTrials * GOLDEN_RATIO) % 1;
  }

  trialStarted(lease: string): void {
    if (this.#state.kind === "open") this.#state.trial = { lease };
  }

  trialEnded(nowMs: number): void {
    if (this.#state.kind === "closed") return;
    const gapMs = Math.min(Math.max((nowMs - this.#state.sinceMs) * GAP.share, GAP.leastMs), GAP.mostMs);
    this.#state.trial = { notBeforeMs: nowMs + gapMs };
  }
}
