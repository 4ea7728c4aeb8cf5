import { decide, NO_HISTORY } from "../../services/restart-manager/core/decide.ts";
import { hasRole, isLive, nodeAt } from "../../services/supervisor/tree/model.ts";
import { emptyTree, nextDeadlineMs, step } from "../../services/supervisor/tree/step.ts";
import { Applied } from "./applied.ts";

const MAX_STEPS_AT_ONCE = 10_000;
/** The value of `random` that gives no jitter. */
const NO_JITTER = 0.5;

/**
 * The real tree and the real `decide` in a world without surprises: unless told otherwise, each process
 * is ready and stops at once, and each report is answered. It takes one event a step.
 */
export class Rig {
  tree = emptyTree();
  nowMs = 0;
  applied: Applied;
  /** Paths that are not ready, or do not end, until they are told to. */
  readonly slow = new Set<string>();
  readonly stubborn = new Set<string>();
  /** How many of a path's next spawns fail. */
  readonly refusals = new Map<string, number>();
  /** Paths whose next failure has been granted a restart in advance. */
  readonly granted = new Set<string>();
  /** While it is an array, reports wait in it. */
  unanswered = null;
  readonly #histories = new Map();
  readonly #queue = [];
  readonly #listener;

  /** The listener sees each event before its step, and each effect before it is carried out. */
  constructor(listener) {
    this.#listener = listener;
  }

  configure(written): void {
    const first = !this.applied;
    this.applied = new Applied(written);
    const plan = first ? this.applied.topPlan() : this.applied.rootPlan;
    this.send({ type: "configure", plan, what: first ? "Heartwood came up" : "the config was reloaded" });
  }

  isLive(path: string): boolean {
    return isLive(nodeAt(this.tree, path).phase);
  }

  /** Sends news of the path's current or last run. With a + after the path, it is news of its other run. */
  tell(name: string, news): void {
    const path = name.replace(/\+$/, "");
    const { lastRun, other } = nodeAt(this.tree, path);
    this.send({ path, run: name === path ? lastRun : other.run, ...news });
  }

  /** Applies the events in one step, and then all that follows from them with no time passing. */
  send(...events): void {
    this.#queue.push(events);
    for (let steps = 0; this.#queue.length > 0; steps++) {
      if (steps > MAX_STEPS_AT_ONCE) throw new Error("the tree does not come to rest");
      const batch = this.#queue.shift();
      for (const event of batch) this.#listener.event?.(event);
      const { tree, effects } = step(
        this.tree,
        batch,
        { nowMs: this.nowMs, wallMs: this.nowMs },
        ({ path }) =>
          this.granted.delete(path) ? { action: "restart", delayMs: 0, reason: "it was granted" } : undefined,
      );
      this.tree = tree;
      for (const effect of effects) {
        this.#listener.effect(effect);
        const answer = this.#carryOut(effect);
        if (answer) this.#queue.push([answer]);
      }
    }
  }

  wait(durationMs: number): void {
    const untilMs = this.nowMs + durationMs;
    for (let dueMs = nextDeadlineMs(this.tree); dueMs !== null && dueMs <= untilMs; ) {
      this.nowMs = dueMs;
      this.send({ type: "tick" });
      dueMs = nextDeadlineMs(this.tree);
      if (dueMs !== null && dueMs <= this.nowMs) throw new Error("a tick left its deadline standing");
    }
    this.nowMs = untilMs;
  }

  /** The restart-manager is back, and answers all that has waited. */
  answerAll(): void {
    const reports = this.unanswered;
    this.unanswered = null;
    this.send(...reports.flatMap((report) => this.#answer(report) ?? []));
  }

  #carryOut({ type, path, run, report }) {
    if (type === "report") {
      this.unanswered?.push(report);
      return this.unanswered ? undefined : this.#answer(report);
    }
    if (type === "stop" && !this.stubborn.has(path))
      return { type: "ended", path, run, exit: { kind: "signal", signal: "SIGTERM" } };
    if (type !== "spawn") return undefined;
    if (this.refusals.get(path) > 0) {
      this.refusals.set(path, this.refusals.get(path) - 1);
      return { type: "spawn_failed", path, run, problem: "no such command" };
    }
    const waits = this.slow.has(path) || hasRole(nodeAt(this.tree, path), "setup");
    return waits ? undefined : { type: "ready", path, run };
  }

  #answer(report) {
    const { path, run } = report;
    const before = this.#histories.get(path) ?? NO_HISTORY;
    const { history, decision } = decide(before, report, this.applied.policyOf(path), NO_JITTER);
    this.#histories.set(path, history);
    return decision && { type: "decided", path, run, decision };
  }
}
