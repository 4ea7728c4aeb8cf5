import type { ProcessId } from "../../../lib/os/os.ts";
import { counted } from "../../../lib/wording.ts";
import { readBacklog } from "../logs/backlog.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { runsOf } from "../tree/model.ts";
import { isOwn, SUPERVISOR_PATH } from "../tree/scope.ts";
import { FIRST_COMMAND_RUN } from "./commands.ts";
import { withoutHookLines } from "./core/hook-lines.ts";
import { killLeftovers } from "./leftovers.ts";
import {
  endedWithSupervisor,
  hasRun,
  isOfThisBoot,
  type RunRecord,
  type RunRecords,
  withEndIfUnspawned,
} from "./record.ts";
import { Run, type RunContext } from "./run.ts";
import { logTargetOf } from "./streams.ts";

const ADOPTED_TAIL_LINES = 20;
const LEFTOVER_PATIENCE_MS = 5000;

export interface RecoveryDeps {
  readonly driver: Driver;
  readonly journal: Journal;
  readonly records: RunRecords;
  /** The runner's runs, by id. `supervise` and `keep` add to them. */
  readonly runs: ReadonlyMap<number, unknown>;
  readonly supervise: (run: Run, isReady: boolean) => void;
  /** Makes a run that is over the child's current one, without watching it. */
  readonly keep: (run: Run) => void;
  readonly forget: (record: RunRecord) => void;
  readonly onLeftoversKilled: () => void;
}

/** Deals with what the last supervisor left. Nothing may be spawned until it is done. */
export class Recovery {
  /** The last supervisor's runs that are not carried on, until their families have been killed. */
  readonly leftovers = new Map<number, Run>();
  /** The runs of the last supervisor that the tree no longer has, while their `after_stop` hooks run. */
  readonly lingering = new Set<Run>();
  /** The runs that the stored tree had as live, and that have left no process. */
  readonly lost = new Set<number>();
  readonly #context: RunContext;
  readonly #deps: RecoveryDeps;

  constructor(context: RunContext, deps: RecoveryDeps) {
    this.#context = context;
    this.#deps = deps;
  }

  /** Adopts the runs that the stored tree has as live. The other stored runs become leftovers. */
  adopt(): void {
    const { driver, records } = this.#deps;
    const { host, instance } = this.#context;
    const stored = new Map(records.earlier);
    const live = [...driver.tree.nodes.values()].flatMap((node) =>
      node.spec.kind === "process" ? runsOf(node).map((phase) => ({ path: node.spec.path, phase })) : [],
    );
    for (const { path, phase } of live) {
      const isOurs = stored.get(phase.run)?.folderId === instance.folder.id;
      const record = isOurs && records.withMain(phase.run);
      if (!record) {
        const text =
          "was starting, or about to, when the last supervisor ended, and has no known process to adopt";
        if (isOurs) this.#context.notice(path, text);
        this.lost.add(phase.run);
        driver.post({ type: "lost", path, run: phase.run });
      } else if (endedWithSupervisor(host, record) && !path.startsWith("jobs/")) {
        // It did not fail, so it starts again at no cost. A job's run is not repeated, and ends as unknown.
        driver.post({ type: "lost", path, run: phase.run, what: "it ended with the last supervisor" });
      } else {
        if (record !== stored.get(phase.run)) records.set(record);
        stored.delete(phase.run);
        this.#adoptRun(new Run(this.#context, record), phase.kind !== "stopping" && phase.readyAtMs !== null);
      }
    }
    for (const [id, record] of stored) {
      // One from before a reboot has no process left, but it is still its child's last run, and may be owed a hook.
      const run =
        record.folderId === instance.folder.id &&
        (isOfThisBoot(host, record) || (hasRun(record) && !isOwn(record.recipe.path))) &&
        new Run(this.#context, withEndIfUnspawned(record));
      if (run) this.#recallOutput(run);
      if (run) this.leftovers.set(id, run);
      if (run) run.abandon();
      else this.#deps.forget(record);
    }
    host.endAdoption?.();
  }

  /**
   * Kills every process that carries our mark and was not adopted. It resolves to whether the last supervisor had left
   * anything.
   */
  async killTheRest(): Promise<boolean> {
    const { driver, journal } = this.#deps;
    const { host } = this.#context;
    const patience = driver.clock.abortAfter(LEFTOVER_PATIENCE_MS);
    const isKept = (id: number): boolean =>
      (this.#deps.runs.has(id) && !this.leftovers.has(id)) ||
      this.#context.survivors.has(id) ||
      this.#context.commands.isRunning(id);
    const { processes, runs, survivorsByRun } = await killLeftovers(host, isKept, patience.signal);
    patience.abort();
    driver.skipRunsUpTo(Math.max(0, ...runs.filter((run) => run < FIRST_COMMAND_RUN)));
    if (processes > 0)
      journal.notice(`killed ${counted(processes, "leftover process", "leftover processes")}`);
    const found =
      this.#deps.runs.size + processes + this.#context.survivors.living.length + survivorsByRun.size;
    const needsCleanup = [...this.leftovers.values()].some((run) => run.needsCleanup);
    this.#deps.onLeftoversKilled();
    await this.#context.survivors.resume();
    await this.#endLeftovers(survivorsByRun);
    return found > 0 || needsCleanup;
  }

  /** Gives a run of the last supervisor its last lines. */
  #recallOutput(run: Run): void {
    if (run.record.ending) {
      run.streams.remember(run.record.ending.tail);
      return;
    }
    const files = new Map([[run.path, logTargetOf(this.#context.instance.folder, run.recipe).file]]);
    for (const piece of readBacklog(files, {
      lines: ADOPTED_TAIL_LINES,
      sinceWallMs: run.record.startedWallMs,
    }))
      if (piece) run.streams.remember(withoutHookLines(piece.text));
  }

  #adoptRun(run: Run, isReady: boolean): void {
    // The log does not say which of two runs wrote a line, and one of the old run's must not make the new one ready.
    if (isReady || !run.record.isBeside || run.record.ending) this.#recallOutput(run);
    run.adopt();
    if (run.phase !== "leftover" && run.phase !== "ended") this.#context.sockets.adopt(run.record);
    if (run.phase === "leftover") {
      this.leftovers.set(run.id, run);
      // It stays the child's current run while its stop command or its hook runs.
      if (run.needsCleanup) this.#deps.keep(run);
    } else if (run.phase !== "ended") this.#deps.supervise(run, isReady);
  }

  /**
   * Ends the leftover runs, once their families have been killed. `left` holds the survivors, by run. It waits for
   * the stop command of each run that the tree no longer has, since nothing else would wait for it.
   */
  async #endLeftovers(left: ReadonlyMap<number, readonly ProcessId[]>): Promise<void> {
    const livingOf = (id: number): ProcessId[] =>
      (left.get(id) ?? []).filter((member) => this.#context.host.isAlive(member));
    for (const id of left.keys()) {
      const living = this.leftovers.has(id) ? [] : livingOf(id);
      if (living[0]) this.#context.survivors.add(SUPERVISOR_PATH, { run: id, main: living[0] }, living);
    }
    const runs = [...this.leftovers.values()];
    for (const run of runs) run.send({ type: "cleared", survivors: livingOf(run.id), mainSurvives: false });
    for (const run of runs.filter(({ id }) => !this.#deps.runs.has(id))) {
      await run.changed.until(() => run.phase === "ended" || run.phase === "after_stop");
      if (!run.end) this.lingering.add(run);
    }
    this.leftovers.clear();
  }
}
