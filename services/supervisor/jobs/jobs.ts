import { byToken } from "../../../lib/access/tokens.ts";
import { childController } from "../../../lib/async/wait.ts";
import { isAtStart } from "../../../lib/config/cron.ts";
import { timetableOf } from "../../../lib/config/timetable.ts";
import { isWatched, type JobConfig } from "../../../lib/config/types.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { plainGroup, plainProcess } from "../config/plan.ts";
import { digest, jobRecipe, type Recipe } from "../config/recipes.ts";
import type { Runner } from "../runs/runner.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import type { Store } from "../state/store.ts";
import { isLive, isUp, type Moment, type Note, nodeAt, type Plan, type Tree } from "../tree/model.ts";
import { nextDueMs, type Timetable } from "./core/calendar.ts";
import { describeTimeout, onHold, onPing, onRest, onSchedule, onWatch, type Ping } from "./core/decide.ts";
import {
  type Change,
  type Ending,
  isoTime,
  type JobState,
  newState,
  type PastRun,
  unchanged,
} from "./core/model.ts";
import { amendRun, closeRun } from "./core/runs.ts";
import { followNotes } from "./follow.ts";
import { GatewayProbe } from "./gateway-probe.ts";
import { JobStore } from "./job-store.ts";
import { measureJobs } from "./metrics.ts";
import { JOBS, jobPath, parseJobPath, runPath, runPathsOf } from "./paths.ts";
import { Submits } from "./submits.ts";

/**
 * The longest time between two checks of the schedule. A longer timer could be wrong, since the wall clock can step.
 */
const TICK_MS = 250;

export interface JobDeps {
  readonly applied: AppliedConfig;
  readonly driver: Driver;
  readonly journal: Journal;
  readonly runner: Runner;
  readonly service: Service;
  readonly store: Store;
}

/** The job clock. It puts each run into the tree as a temporary child, and takes it out once it has ended. */
export class Jobs {
  readonly jobStore: JobStore;
  /** Whether the job at this path has reached a spending limit. It may be finishing a run, and so not yet resting. */
  isOverSpend: (path: string) => boolean = () => false;
  readonly #deps: JobDeps;
  readonly #gatewayProbe: GatewayProbe;
  readonly #timetables = new Map<string, Timetable>();
  readonly #halt: AbortController;
  readonly #submits: Submits;

  constructor(deps: JobDeps) {
    const { applied, service, store } = deps;
    this.#deps = deps;
    this.#gatewayProbe = new GatewayProbe(deps);
    this.#halt = childController(service.signal);
    this.#submits = new Submits(service, this.#halt.signal);
    this.jobStore = new JobStore(store);
    measureJobs(service.metrics, applied, this.jobStore);
  }

  get moment(): Moment {
    return { nowMs: this.#deps.driver.clock.nowMs(), wallMs: Date.now() };
  }

  get plan(): Plan {
    return this.#wholePlan(() => true);
  }

  /**
   * The plan for a new supervisor's first step. It has only the adopted runs, since the tree would start any other a
   * second time.
   */
  get adoptedPlan(): Plan {
    return this.#wholePlan((path) => this.#deps.runner.at(path) !== undefined);
  }

  /** Every path at which a job may have run, and so have a log. */
  get runPaths(): string[] {
    return runPathsOf(this.#deps.applied.config.jobs);
  }

  recipe(path: string): Recipe | undefined {
    const { applied } = this.#deps;
    const place = parseJobPath(path);
    const job = place && applied.job(place.name);
    return job?.command && place?.slot
      ? jobRecipe(applied.config, job, job.command, path, place.slot)
      : undefined;
  }

  /** The job whose own node this is. */
  at(path: string): JobConfig | undefined {
    const place = parseJobPath(path);
    return place?.slot === null ? this.#deps.applied.job(place.name) : undefined;
  }

  /** The last entry of its history that is not a skip. */
  lastRunOf({ name }: JobConfig): PastRun | undefined {
    return this.jobStore.pastOf(name).findLast(({ outcome }) => outcome !== "skipped");
  }

  /** Call it before the notes' step is stored, so that a run's end and its entry are stored together. */
  follow(notes: readonly Note[], tree: Tree): void {
    followNotes(this.#deps, this.jobStore, notes, tree, this.moment);
  }

  stateOf({ name }: JobConfig): JobState {
    const state = this.jobStore.states.get(name);
    if (!state) throw new Error(`the job ${name} has no state`);
    return state;
  }

  /** Whether it is stopped by hand or disabled. */
  isHeld({ name }: JobConfig): boolean {
    return [JOBS, jobPath(name)].some((path) => this.#deps.driver.tree.nodes.get(path)?.held);
  }

  /** Whether it starts no runs, because it is stopped by hand, disabled, resting or at a spending limit. */
  isPaused({ name }: JobConfig): boolean {
    const nodes = [JOBS, jobPath(name)].map((path) => this.#deps.driver.tree.nodes.get(path));
    return nodes.some((node) => node?.held || node?.rests) || this.isOverSpend(jobPath(name));
  }

  /** Whether the tree would start a run at once. It does not until the children have had their first attempt. */
  isOpen({ name }: JobConfig): boolean {
    const node = this.#deps.driver.tree.nodes.get(jobPath(name));
    return node !== undefined && isUp(node.phase) && !node.stop && !this.#halt.signal.aborted;
  }

  /** The processes that its earlier runs have left, and that cannot be killed. No run starts beside them. */
  survivorsOf({ name }: JobConfig): number[] {
    const all = [...(this.#deps.driver.tree.survivors ?? [])];
    return all.flatMap(([path, pids]) => (parseJobPath(path)?.name === name ? pids : []));
  }

  nextDueMs(job: JobConfig): number | null {
    return this.isPaused(job) ? null : nextDueMs(this.stateOf(job).calendar, this.#timetableOf(job));
  }

  /** Takes in the applied config's jobs. A new or changed schedule counts from now. */
  refresh(): void {
    const { wallMs } = this.moment;
    this.#timetables.clear();
    for (const job of this.#deps.applied.config.jobs) {
      const { name, schedule, timezone } = job;
      // With this seed, a "~" falls at the same time for every supervisor of this instance.
      const seed = `${this.#deps.service.seed} ${name}`;
      if (schedule !== null && !isAtStart(schedule))
        this.#timetables.set(name, timetableOf(schedule, timezone, seed));
      const definition = digest([schedule, timezone, isWatched(job)]);
      const state = this.jobStore.states.get(name) ?? newState(definition, wallMs);
      const changed = state.definition !== definition && {
        definition,
        calendar: { ...state.calendar, cursorMs: wallMs },
        open: state.open.filter(({ slot, task }) => slot > 0 || task),
        owedSinceWallMs: null,
        grace: null,
        unheardUntilMs: undefined,
        isDueAtStart: false,
      };
      this.jobStore.apply(name, unchanged(changed ? { ...state, ...changed } : state));
    }
  }

  /** Call it after `refresh`, when Heartwood starts afresh. */
  onFreshStart(): void {
    for (const job of this.#deps.applied.config.jobs)
      if (isAtStart(job.schedule))
        this.jobStore.apply(job.name, unchanged({ ...this.stateOf(job), isDueAtStart: true }));
  }

  /** Keeps time until `halt` is called or the service closes. */
  async run(): Promise<void> {
    const { applied, driver, store } = this.#deps;
    const { signal } = this.#halt;
    void this.#gatewayProbe.listen(() => applied.config.jobs.some(isWatched), signal);
    while (await this.jobStore.changed.until(() => this.jobStore.states.size > 0, signal)) {
      if (signal.aborted) return;
      for (const job of applied.config.jobs) this.tick(job);
      for (const [name, { open }] of this.jobStore.states) {
        if (applied.job(name)) continue;
        this.#submits.abandon(name);
        if (open.every(({ slot }) => slot === 0)) this.jobStore.remove(name);
      }
      store.save();
      const waitsMs = applied.config.jobs.map((job) => (this.nextDueMs(job) ?? 0) - Date.now());
      const nap = childController(signal);
      driver.clock.abortAfter(Math.min(TICK_MS, ...waitsMs.filter((ms) => ms > 0)), nap);
      await this.jobStore.changed.wait(nap.signal);
      nap.abort();
    }
  }

  /** Starts no more runs. What falls due from now on is left for the next supervisor to catch up on. */
  halt(): void {
    this.#halt.abort();
  }

  /** Brings one job up to the present. */
  tick(job: JobConfig): void {
    if (this.#halt.signal.aborted) return;
    this.#stopTimedOut(job);
    this.#clearEnded(job);
    this.#tendSubmits(job);
    const { moment } = this;
    const { coverage } = this.#gatewayProbe;
    const timetable = this.#timetableOf(job);
    if (this.isHeld(job)) {
      this.commit(job, unchanged(onHold(this.stateOf(job), timetable, moment.wallMs)));
      return;
    }
    // After this a resting job has nothing due, so the rules below judge only what began before its rest.
    if (this.isPaused(job)) this.commit(job, unchanged(onRest(this.stateOf(job), timetable, moment.wallMs)));
    const state = this.stateOf(job);
    if (isWatched(job) && coverage) this.commit(job, onWatch(state, job, timetable, coverage, moment));
    else if (!isWatched(job) && this.isOpen(job) && this.survivorsOf(job).length === 0)
      this.commit(job, onSchedule(state, job, timetable, moment));
  }

  /** For a job that runs elsewhere. One that is stopped or disabled has the ping in its history, and no trouble from it. */
  ping(job: JobConfig, ping: Ping, exitStatus: number): void {
    const { moment } = this;
    const { state, past } = onPing(this.stateOf(job), ping, moment, exitStatus);
    const settled = this.isHeld(job) ? onHold(state, this.#timetableOf(job), moment.wallMs) : state;
    this.commit(job, { state: settled, past });
  }

  /** Stores a change. If it opens a run of ours, that is in the same commit as the step that starts the run. */
  commit(job: JobConfig, change: Change, token?: string): void {
    const { nextNumber } = this.stateOf(job);
    this.jobStore.apply(job.name, change);
    const run = change.state.open.find(
      ({ slot, task, number }) => (slot > 0 || task) && number >= nextNumber,
    );
    // Were its due time or its request id lost in a power cut, the run would be made again.
    if (run) this.#deps.store.syncNextFlush();
    if (run?.task) {
      if (token) this.#deps.journal.notice(`was asked to run${byToken(token)}`, jobPath(job.name), { token });
      this.#deps.store.save();
      this.#tendSubmits(job);
    } else if (run) {
      const { dueWallMs } = run;
      this.#updatePlan(
        job,
        dueWallMs === null
          ? `\`job run\` was asked for${byToken(token)}`
          : `it was due at ${isoTime(dueWallMs)}`,
        token,
      );
    }
    // The tree journals the runs that it started, so only the other entries need a notice. A notice flushes the
    // store, so it must come after the step.
    for (const { run, detail, outcome } of change.past)
      if (run === 0) this.#deps.journal.notice(detail, jobPath(job.name), { jobOutcome: outcome });
  }

  /** Begins the submits that are open, which may be an earlier supervisor's. If the job no longer wants them, ends them. */
  #tendSubmits(job: JobConfig): void {
    const { open } = this.stateOf(job);
    if (!open.some(({ task }) => task)) return;
    if (job.task && !this.isPaused(job)) {
      this.#submits.begin(job, open, (run, ending) => this.#endSubmit(job.name, run.number, ending));
      return;
    }
    this.#submits.abandon(job.name);
    const ending: Ending = {
      outcome: "stopped",
      detail: "was stopped before it knew whether the pool had its task",
    };
    for (const { number } of open) this.#endSubmit(job.name, number, ending);
  }

  #endSubmit(name: string, number: number, ending: Ending): void {
    const job = this.#deps.applied.job(name);
    const run = job && this.stateOf(job).open.find((each) => each.task && each.number === number);
    if (!run) return;
    // An outcome that a power cut lost would have the task submitted again, perhaps after its key is forgotten.
    this.#deps.store.syncNextFlush();
    this.commit(job, closeRun(this.stateOf(job), run, ending, this.moment));
  }

  /** Each run gets a node of its own, so that none is told or counted as a restart of the one before. */
  #clearEnded(job: JobConfig): void {
    const { driver } = this.#deps;
    const hasEnded = (path: string): boolean =>
      !isLive(nodeAt(driver.tree, path).phase) &&
      !this.stateOf(job).open.some(({ slot }) => runPath(job.name, slot) === path);
    // It loops because each update is a step of the tree, in which another run may end.
    while (driver.tree.nodes.get(jobPath(job.name))?.children.some(hasEnded))
      this.#updatePlan(job, "an earlier run had ended");
  }

  #stopTimedOut(job: JobConfig): void {
    const { driver } = this.#deps;
    for (const run of this.stateOf(job).open) {
      const phase = driver.tree.nodes.get(runPath(job.name, run.slot))?.phase;
      if (!phase || !isUp(phase) || job.timeoutMs === null) continue;
      if (driver.clock.nowMs() - phase.startedAtMs < job.timeoutMs) continue;
      this.jobStore.apply(job.name, unchanged(amendRun(this.stateOf(job), run, { timedOut: true })));
      const detail = describeTimeout(job.timeoutMs);
      this.#updatePlan(job, `it ${detail}`);
      this.#deps.journal.notice(detail, jobPath(job.name), { jobOutcome: "timed_out" });
    }
  }

  #updatePlan(job: JobConfig, what: string, token?: string): void {
    this.#deps.driver.dispatch({ type: "configure", plan: this.#planOf(job, () => true), what, token });
  }

  #wholePlan(keeps: (path: string) => boolean): Plan {
    const plans = this.#deps.applied.config.jobs.map((job) => this.#planOf(job, keeps));
    return plainGroup(JOBS, "side_by_side", plans);
  }

  /** A run that is being stopped is left out, so that nothing can bring it back. */
  #planOf(job: JobConfig, keeps: (path: string) => boolean): Plan {
    const { nodes } = this.#deps.driver.tree;
    const runs = this.stateOf(job)
      .open.filter(({ slot, timedOut }) => slot > 0 && !timedOut && job.command !== null)
      .map(({ slot, number }) =>
        plainProcess(runPath(job.name, slot), String(number), { restart: "temporary" }),
      )
      .filter(({ path }) => keeps(path) && !nodes.get(path)?.stop);
    return { ...plainGroup(jobPath(job.name), "side_by_side", runs), enabled: job.enabled };
  }

  #timetableOf({ name }: JobConfig): Timetable {
    return this.#timetables.get(name) ?? (() => null);
  }
}
