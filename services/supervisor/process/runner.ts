import { Pacer } from "../../../lib/async/pacer.ts";
import type { Confinement } from "../../../lib/os/confinement.ts";
import { canonical, definitionOf, type Recipe } from "../config/recipes.ts";
import type { Limiter } from "../limits/limiter.ts";
import { readBacklog } from "../logs/backlog.ts";
import { Monitor } from "../probes/monitor.ts";
import type { Driver } from "../state/driver.ts";
import type { Shelf, Store } from "../state/store.ts";
import { isLive, isUp } from "../tree/model.ts";
import type { Step } from "../tree/step.ts";
import type { Bridge, BridgeEnd } from "./bridge.ts";
import { describeLaunchError } from "./launch.ts";
import { completer, type RunRecord, unbornRecord } from "./record.ts";
import { Run, type RunContext, type RunEnd } from "./run.ts";
import { logTargetOf, removePipes } from "./streams.ts";

const ADOPTED_TAIL_LINES = 20;

export interface Supervised {
  readonly run: Run;
  readonly monitor: Monitor;
  /** Resolves when its whole family is gone. */
  readonly ended: Promise<void>;
}

export interface RunnerParts extends Omit<RunContext, "save"> {
  readonly driver: Driver;
  readonly store: Store;
  readonly limiter: Limiter;
  /** By path. */
  readonly records: Shelf<RunRecord>;
  readonly recipeOf: (path: string) => Recipe | undefined;
}

/** Carries out the tree's spawn and stop effects, and tells it what becomes of each run. */
export class Runner {
  /** By run id. A run stays until the tree has taken in its end. */
  readonly runs = new Map<number, Supervised>();
  /** Clients that wait for the next run of a `stdin: attach` child, by path. */
  readonly claims = new Map<string, Bridge>();
  readonly #parts: RunnerParts;
  readonly #context: RunContext;
  readonly #records: Shelf<RunRecord>;
  /** Runs whose end has been posted. */
  readonly #ended = new Map<number, Run>();
  /** The records of the runs that wait to be spawned, by path. */
  readonly #unborn = new Map<string, RunRecord>();
  /** A spawn takes a millisecond, and the API must answer while a thousand are due. */
  readonly #spawns = new Pacer();
  /** Until the tree's first step, the recipes of adopted workers and jobs may be out of date. */
  #begun = false;

  constructor(parts: RunnerParts) {
    const { store, driver } = parts;
    this.#parts = parts;
    this.#records = parts.records;
    this.#context = {
      ...parts,
      save: (record) => {
        this.#records.set(record.recipe.path, record);
        if (!store.problem) store.flush();
      },
    };
    driver.observe({ record: (step) => this.#record(step), act: (step) => this.#act(step) });
  }

  /** The current run at this path. */
  at(path: string): Supervised | undefined {
    return this.runs.get(this.#parts.driver.tree.nodes.get(path)?.lastRun ?? 0);
  }

  /** The end of the output of a run that is live, or whose end the tree is taking in. */
  lastLinesOf(id: number): string[] | undefined {
    return (this.runs.get(id)?.run ?? this.#ended.get(id))?.streams.lastLines;
  }

  /** Takes over the runs that the stored tree has as live, and tells it of those that are gone. */
  adopt(): void {
    const { driver, host, instance, notice } = this.#parts;
    const records = this.#records.load();
    const complete = completer(host);
    for (const { spec, phase } of driver.tree.nodes.values()) {
      if (spec.kind !== "process" || !isLive(phase)) continue;
      const { path } = spec;
      const stored = records.get(path);
      const isOurs = stored?.run === phase.run && stored.folderId === instance.folder.id;
      const record = isOurs && complete(stored);
      if (!record) {
        if (isOurs)
          notice(
            path,
            "was starting, or about to, when the last supervisor ended, and has no known process to adopt",
          );
        driver.post({ type: "lost", path, run: phase.run });
        continue;
      }
      // It did not fail, so it starts again at no cost. A job's run is not repeated, and ends as unknown.
      if (host.endsWithSupervisor && !path.startsWith("jobs/")) {
        driver.post({ type: "lost", path, run: phase.run, what: "it ended with the last supervisor" });
        continue;
      }
      records.delete(path);
      if (record !== stored) this.#records.set(path, record);
      const { run, alive } = Run.adopt(this.#context, record);
      this.#recallOutput(run);
      if (alive) this.#supervise(run, phase.kind === "running");
      else {
        run.streams.close();
        this.#onEnd(run, { exit: { kind: "unknown" } });
      }
    }
    for (const path of records.keys()) this.#records.set(path, undefined);
  }

  /** Hands each run the settings that need no restart. Call it after the config has changed. */
  refresh(): void {
    for (const { run, monitor } of this.runs.values()) {
      const recipe = this.#parts.recipeOf(run.path);
      if (!recipe || definitionOf(recipe) !== definitionOf(run.recipe)) continue;
      const sameHealth = canonical(recipe.program.health) === canonical(run.recipe.program.health);
      run.follow(recipe);
      if (!sameHealth) monitor.restartHealth();
    }
    if (this.#begun) this.#parts.limiter.refresh();
  }

  /** A record comes with the step that begins its run and goes with the one that ends it, so a crash hides neither. */
  #record({ effects }: Step): void {
    const { host, instance, recipeOf } = this.#parts;
    for (const { path } of this.#ended.values()) this.#records.set(path, this.#unborn.get(path));
    for (const effect of effects) {
      const recipe = effect.type === "spawn" && recipeOf(effect.path);
      if (!recipe) continue;
      const record = unbornRecord(host, instance.folder.id, recipe, effect.run);
      this.#unborn.set(recipe.path, record);
      this.#records.set(recipe.path, record);
    }
  }

  #act({ effects, changed, tree }: Step): void {
    if (!this.#begun) {
      this.#begun = true;
      this.#parts.limiter.tidy();
      this.refresh();
    }
    for (const path of changed) if (!tree.nodes.has(path)) removePipes(this.#parts.instance.folder, path);
    for (const id of this.#ended.keys()) this.runs.delete(id);
    this.#ended.clear();
    for (const effect of effects) {
      if (effect.type === "spawn") this.#spawns.do(() => this.#spawn(effect.path, effect.run));
      if (effect.type === "stop") {
        const supervised = this.runs.get(effect.run);
        supervised?.monitor.end();
        this.#parts.limiter.unthrottle(effect.run);
        supervised?.run.stop();
      }
    }
  }

  #spawn(path: string, id: number): void {
    const { driver, login, recipeOf } = this.#parts;
    const recipe = recipeOf(path);
    const node = driver.tree.nodes.get(path);
    const stored = this.#unborn.get(path);
    this.#unborn.delete(path);
    if (!stored || !recipe || !node || !isUp(node.phase) || node.stop) {
      this.#records.set(path, undefined);
      driver.post({ type: "lost", path, run: id });
    } else if (recipe.program.loginEnv !== "none" && !login.isRead) {
      this.#unborn.set(path, stored);
      void login.read().then(() => this.#spawns.do(() => this.#spawn(path, id)));
    } else {
      try {
        const confinement = this.#parts.limiter.admit(recipe, id);
        const run = Run.spawn(this.#context, stored, recipe, confinement);
        const claim = this.claims.get(path);
        if (claim) run.streams.attach(claim, id);
        this.#supervise(run, false, confinement);
      } catch (error) {
        this.#records.set(path, undefined);
        const problem = describeLaunchError(error, recipe, recipe.program.command);
        driver.post({ type: "spawn_failed", path, run: id, problem });
        this.#endClaim(path, this.claims.get(path), { problem });
      }
    }
  }

  #supervise(run: Run, alreadyReady: boolean, confinement?: Confinement): void {
    const { driver, clock } = this.#parts;
    const monitor = new Monitor(run, clock, (event) => driver.post(event));
    void monitor.watch(alreadyReady);
    const ended = run.live().then((end) => {
      monitor.end();
      this.#onEnd(run, end);
    });
    this.runs.set(run.id, { run, monitor, ended });
    this.#parts.limiter.watch(run, monitor, confinement);
  }

  #onEnd(run: Run, { exit, problem }: RunEnd): void {
    const { id, path } = run;
    this.#ended.set(id, run);
    this.#parts.limiter.finish(run);
    this.#parts.driver.post(
      problem === undefined
        ? { type: "ended", path, run: id, exit }
        : { type: "spawn_failed", path, run: id, problem },
    );
    this.#endClaim(path, run.streams.bridge, { exit });
  }

  /** The detach reaches the tree along with the run's end, so that no next run is started for this client. */
  #endClaim(path: string, bridge: Bridge | undefined, end: BridgeEnd): void {
    bridge?.finish(end);
    if (!bridge || this.claims.get(path) !== bridge) return;
    this.claims.delete(path);
    this.#parts.driver.post({ type: "detach", path, what: "its client's run ended" });
  }

  #recallOutput(run: Run): void {
    const files = new Map([[run.path, logTargetOf(this.#parts.instance.folder, run.recipe).file]]);
    for (const piece of readBacklog(files, {
      lines: ADOPTED_TAIL_LINES,
      sinceWallMs: run.record.startedWallMs,
    })) {
      if (piece) run.streams.remember(piece.text);
    }
  }
}
