// Judges from outside what is wrong: by the config, the operators' commands and the processes, and never by the tree.
import { ok } from "node:assert/strict";
import type { Problem } from "../../services/supervisor/problems/core/problem.ts";
import { CARRIERS, SERVICES } from "./services.ts";

/** A child that only waits is a problem after a minute. */
export const LASTING_MS = 75_000;
/** One that works for some seconds each time is a problem once it has failed ten times. */
export const LASTING_IF_INTERMITTENT_MS = 150_000;
/** The next start after this many is no longer news. */
const FAILED_STARTS = 3;
const OLD = "runs an old command";

export class Observer {
  readonly #world;
  readonly #wrongSinceMs = new Map<string, number>();
  /** Every path that has been temporary, and every supervisor that has restarted children together. */
  readonly #temporary = new Set<string>();
  readonly #grouping = new Set<string>();
  /** Every path whose program has been free to end with an exit code of 0. */
  readonly #finishing = new Set<string>();

  constructor(world) {
    this.#world = world;
  }

  /** The wait of a child that has no process begins anew with a reload or a new supervisor. */
  onWaitsBegin(): void {
    const { machine } = this.#world;
    for (const path of this.#wrongSinceMs.keys())
      if (!machine.latest.get(path)?.alive) this.#wrongSinceMs.delete(path);
  }

  onConfig(applied): void {
    this.onWaitsBegin();
    for (const path of applied.paths) {
      const { restart, strategy, ready } = applied.child(path);
      if (restart.policy === "temporary") this.#temporary.add(path);
      if (restart.policy !== "permanent" || ready?.kind === "exit") this.#finishing.add(path);
      if (strategy && strategy !== "one_for_one") this.#grouping.add(path);
    }
  }

  /** Call it every second. Throws if `check` would leave out something that has been wrong for long. */
  look(): void {
    const { applied, machine, supervisor, timeline } = this.#world;
    let problems: Problem[] | undefined;
    for (const [path, line] of [...applied.lines, ...SERVICES.map((path) => [path, [path]])]) {
      const wrong = this.#wrongWith(path, line);
      // A child's wait for what it depends on is timed from when its own supervisor is no longer listed.
      const isAbove = (problem) => problem.path !== path && line.includes(problem.path);
      const mayWait = wrong && applied.child(path)?.dependsOn.length > 0 && !machine.latest.get(path)?.alive;
      if (mayWait) problems ??= supervisor.problems();
      if (!wrong || this.#isUnheard(path) || (mayWait && problems.some(isAbove)))
        this.#wrongSinceMs.delete(path);
      else if (!this.#wrongSinceMs.has(path)) this.#wrongSinceMs.set(path, timeline.nowMs);
      const lastedMs = timeline.nowMs - (this.#wrongSinceMs.get(path) ?? timeline.nowMs);
      const patienceMs =
        machine.defects.get(path) === "exits later" ? LASTING_IF_INTERMITTENT_MS : LASTING_MS;
      const keepsFailing = wrong && (machine.failedStarts.get(path) ?? 0) > FAILED_STARTS;
      if (lastedMs < patienceMs && !keepsFailing) continue;
      problems ??= supervisor.problems();
      // A replica's turn in a roll comes only when the one before it is ready.
      const isBefore = (other) => wrong === OLD && applied.child(other) === applied.child(path);
      const named = problems.find((problem) => line.includes(problem.path) || isBefore(problem.path));
      const listed = problems.map(({ text }) => text).join("; ") || "nothing";
      ok(named, `${path} ${wrong}, as for ${lastedMs} ms, and check lists ${listed}`);
      this.#world.count(`named as ${named.kind}`);
    }
  }

  /** Silence says nothing of a child while a service that carries heartbeats is broken. `check` must name that service. */
  #isUnheard(path: string): boolean {
    const { machine } = this.#world;
    const isHung =
      !SERVICES.includes(path) && machine.latest.get(path)?.hung && machine.latest.get(path).alive;
    return isHung && CARRIERS.some((service) => machine.defects.has(service));
  }

  #wrongWith(path: string, line: string[]): string | false {
    const { applied, checks, machine } = this.#world;
    const isWorking = (each) => each?.alive && each.started && !each.hung && !each.defect;
    const process = machine.at(path).findLast(isWorking) ?? machine.latest.get(path);
    const works = isWorking(process);
    const program = applied.child(path);
    if (!program) return !works && "does not work";
    const isWanted = line.every((link) => applied.child(link).enabled && !checks.stopped.has(link));
    if (!isWanted || program.stdin === "attach") return false;
    if (works) return JSON.stringify(process.program.command) !== JSON.stringify(program.command) && OLD;
    if (process?.exit?.code === 0 && !process.stopping && this.#finishing.has(path)) return false;
    // What is temporary stays down once it has been stopped with its siblings, and that is no problem.
    const mayRest = line.some(
      (link, index) => this.#temporary.has(link) && this.#grouping.has(line[index + 1]),
    );
    return !mayRest && "does not work";
  }
}
