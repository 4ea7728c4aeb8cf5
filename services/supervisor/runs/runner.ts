import { setImmediate as nextTurn } from "node:timers/promises";
import { deferred } from "../../../lib/async/wait.ts";
import { withoutPrivate } from "../../../lib/config/environment.ts";
import { attempt } from "../../../lib/errors.ts";
import { addressVariables } from "../../../lib/instance/address-variables.ts";
import type { Confinement } from "../../../lib/os/confinement.ts";
import type { Metrics } from "../../../lib/service/metrics.ts";
import { canonical, definitionOf, type Recipe } from "../config/recipes.ts";
import type { Secrets } from "../config/secrets.ts";
import type { Logs } from "../logs/logs.ts";
import type { Driver } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import type { Store } from "../state/store.ts";
import { type Cause, type Fault, type Node, runsOf } from "../tree/model.ts";
import { notesOf, type Step } from "../tree/step.ts";
import { kindOf } from "../tree/wording.ts";
import type { Attachment } from "./attachment.ts";
import type { CommandRunner } from "./commands.ts";
import { askingRunOf, causeOfStop, causesOfEnds, type LastRun } from "./core/last-run.ts";
import type { RunEnd, RunHook } from "./core/machine.ts";
import type { DescriptorStore } from "./descriptor-store.ts";
import { EnvFiles, hasEnvFile } from "./env-files.ts";
import type { Families } from "./family.ts";
import { Hooks } from "./hooks.ts";
import { LastRuns } from "./last-runs.ts";
import { environmentOf, type LaunchContext } from "./launch.ts";
import type { LoginEnvironment } from "./login-env.ts";
import { Notifications } from "./notify/notifications.ts";
import { Monitor } from "./probes/monitor.ts";
import { isOfThisBoot, pipeStemOf, type RunRecord, type RunRecords, unspawnedRecord } from "./record.ts";
import { Recovery } from "./recovery.ts";
import { Run, type RunContext } from "./run.ts";
import { hintFor } from "./sockets/core/wording.ts";
import { HeldSockets, namesOf } from "./sockets/held-sockets.ts";
import type { ServiceSockets } from "./sockets/service-sockets.ts";
import { SpawnQueue } from "./spawn-queue.ts";
import { removePipes } from "./streams.ts";
import { Survivors } from "./survivors.ts";
import { Terminals } from "./terminal/terminals.ts";

export interface Supervised {
  readonly run: Run;
  readonly monitor: Monitor;
}

/** What the runner needs of the limiter, which is a layer above it. */
export interface RunLimits {
  /** What a new run is to be spawned with. Throws if there is no room for it. */
  admit(recipe: Recipe, run: number): Confinement | undefined;
  watch(run: Run, monitor: Monitor, confinement?: Confinement): void;
  /** It is called before the tree hears of the run's end, since the system may have ended it for a limit. */
  finish(run: Run): void;
}

export interface RunnerDeps extends Pick<LaunchContext, "host" | "instance" | "login"> {
  readonly families: Families;
  readonly commands: CommandRunner;
  readonly driver: Driver;
  readonly store: Store;
  readonly journal: Journal;
  readonly logs: Logs;
  readonly metrics: Metrics;
  readonly secrets: Secrets;
  readonly limits: RunLimits;
  readonly records: RunRecords;
  readonly descriptors: DescriptorStore;
  readonly serviceSockets: ServiceSockets;
  readonly recipeOf: (path: string) => Recipe | undefined;
}

/** Holds the runs. It starts and stops them as the tree's effects say, and tells the tree what becomes of each. */
export class Runner {
  /** The runs that have been spawned or adopted, by id. A run stays here until the tree has processed its end. */
  readonly runs = new Map<number, Supervised>();
  /** Clients that wait for the next run of a `stdin: attach` child, by path. */
  readonly claims = new Map<string, Attachment>();
  readonly envFiles: EnvFiles;
  readonly survivors: Survivors;
  readonly sockets: HeldSockets;
  readonly terminals: Terminals;
  readonly login: LoginEnvironment;
  readonly commands: CommandRunner;
  readonly hooks: Hooks;
  readonly notifications: Notifications;
  readonly lastRuns: LastRuns;
  readonly spawns: SpawnQueue;
  readonly #deps: RunnerDeps;
  readonly #context: RunContext;
  /** The runs that have a record, and no process yet. */
  readonly #preparing = new Map<number, Run>();
  /** The runs whose end has been posted to the tree. */
  readonly #ended = new Map<number, Run>();
  readonly #recovery: Recovery;
  /** Set once everything is being killed. The tree takes a run that it had yet to stop for one that has crashed. */
  #killedFor: Cause | undefined;

  constructor(deps: RunnerDeps) {
    const { commands, driver, families, host, instance, journal, logs, metrics, records, store } = deps;
    const { clock } = driver;
    const notice = (path: string, text: string): void => journal.notice(text, path);
    this.#deps = deps;
    this.commands = commands;
    this.login = deps.login;
    this.login.onFailure((text) => journal.notice(text));
    this.spawns = new SpawnQueue(driver, this.login);
    this.survivors = new Survivors({ host, families, driver, store, instance, notice });
    this.sockets = new HeldSockets(deps);
    this.lastRuns = new LastRuns(host, instance.folder, store);
    const { survivors, login, lastRuns } = this;
    const launch = { host, instance, login, lastRuns, reach: addressVariables(instance.endpoints) };
    const learnSecrets = (recipe: Recipe): void => this.#learnEnvironment(recipe);
    this.hooks = new Hooks({ launch, clock, commands, survivors, journal, metrics, learnSecrets });
    this.notifications = new Notifications(deps);
    this.terminals = new Terminals(host, instance.folder, deps.descriptors);
    const { promise: leftoversKilled, resolve: onLeftoversKilled } = deferred();
    this.#context = {
      ...launch,
      clock,
      families,
      commands,
      logs,
      notice,
      sockets: this.sockets,
      survivors,
      hooks: this.hooks,
      notifications: this.notifications,
      terminals: this.terminals,
      leftoversKilled,
      save(record) {
        records.set(record);
        store.save();
      },
      mayFinish: (path) => driver.tree.nodes.get(path)?.spec.restart !== "permanent",
      beforeSpawn: (run) => this.#beforeSpawn(run),
      onSpawn: (run, confinement) => this.#supervise(run, false, confinement),
      onFault: (run, fault) => this.#onFault(run, fault),
      beforeHook: (run, hook) => this.#beforeHook(run, hook),
      onEnd: (run, end) => this.#onEnd(run, end),
    };
    this.#recovery = new Recovery(this.#context, {
      ...{ driver, journal, records, onLeftoversKilled },
      runs: this.runs,
      supervise: (run, isReady) => this.#supervise(run, isReady),
      keep: (run) => this.runs.set(run.id, { run, monitor: this.#monitorOf(run) }),
      forget: (record) => this.#forget(record),
    });
    this.envFiles = new EnvFiles(launch, store);
    host.follow?.(() =>
      [...[...this.runs.values()].map(({ run }) => run), ...this.#recovery.leftovers.values()]
        .filter(({ path }) => !path.startsWith("system/"))
        // After a reboot a run may be left for its hook, and its pid is then a stranger's.
        .filter(({ id, record }) => !this.#recovery.leftovers.has(id) || isOfThisBoot(host, record))
        .map(({ family }) => family)
        .concat(this.survivors.families),
    );
  }

  /** The current run at this path. */
  at(path: string): Supervised | undefined {
    return this.runs.get(this.#deps.driver.tree.nodes.get(path)?.lastRun ?? 0);
  }

  /** The recipe of a run at this path that has this definition, even one whose end the tree is processing. */
  recipeWith(path: string, definition: string): Recipe | undefined {
    const isWanted = (run: Run | undefined): boolean =>
      run?.path === path && definitionOf(run.recipe) === definition;
    const current = this.at(path)?.run;
    return (isWanted(current) ? current : [...this.runs.values()].map(({ run }) => run).find(isWanted))
      ?.recipe;
  }

  /** A run that is live, or whose end the tree is processing. */
  find(id: number): Run | undefined {
    return this.runs.get(id)?.run ?? this.#ended.get(id) ?? this.#preparing.get(id);
  }

  lastLinesOf(id: number): string[] | undefined {
    return this.find(id)?.streams.lastLines;
  }

  /**
   * Adopts the last supervisor's runs that the stored tree has as live, and kills every other process that carries
   * our mark. It resolves to whether the last supervisor had left anything. Nothing may be spawned until then.
   */
  recover(): Promise<boolean> {
    this.survivors.load();
    this.#recovery.adopt();
    this.terminals.removeUnused();
    this.refresh();
    this.notifications.closeUnused();
    this.lastRuns.recover((id) => this.runs.has(id));
    return this.#recovery.killTheRest();
  }

  /** Hands each run the settings that need no restart. Call it after the config has changed. */
  refresh(): void {
    const all: { run: Run; monitor?: Monitor }[] = [
      ...this.runs.values(),
      ...this.#inHooks.map((run) => ({ run })),
    ];
    for (const { run, monitor } of all) {
      const recipe = this.#deps.recipeOf(run.path);
      if (!recipe || definitionOf(recipe) !== definitionOf(run.recipe)) continue;
      const sameHealth = canonical(recipe.program.health) === canonical(run.recipe.program.health);
      run.updateRecipe(recipe);
      if (!sameHealth) monitor?.restartHealth();
      monitor?.followGuardrails();
    }
  }

  /** Learns the environments of the children that an earlier supervisor ran. Call it once every recipe is known. */
  readEarlierEnvironments(): void {
    for (const [path, { lastRun }] of this.#deps.driver.tree.nodes) {
      const run = this.runs.get(lastRun)?.run;
      const recipe = run?.recipe ?? this.#deps.recipeOf(path);
      if (recipe && lastRun > 0) this.envFiles.noteIfMissing(recipe, run?.record.startedWallMs);
      if (run) this.#learnSecrets(run.recipe);
    }
    this.lastRuns.keepOnly((path) => this.#deps.recipeOf(path) !== undefined);
  }

  /**
   * Adds a record for each run that this step begins, and removes the record of each run that it ends. They are
   * committed with the step, so the stored tree and the stored records agree after any crash.
   */
  updateRecords(step: Step): void {
    const { host, instance, recipeOf, records } = this.#deps;
    const causes = causesOfEnds(notesOf(step));
    for (const [id, run] of this.#ended) {
      this.#forget(run.record);
      const { end } = run;
      const cause = (!run.record.end && this.#killedFor) || causes.get(id);
      if (end && (end.kind !== "cancelled" || run.record.hasBegun))
        this.lastRuns.note(run.path, () => run.describe(end, cause));
    }
    for (const effect of step.effects) {
      const recipe = effect.type === "spawn" && recipeOf(effect.path);
      if (!recipe) continue;
      const record = {
        ...unspawnedRecord(host, instance.folder.id, recipe, effect.run),
        ...(step.tree.nodes.get(effect.path)?.other && { isBeside: true }),
      };
      this.#preparing.set(effect.run, new Run(this.#context, record));
      records.set(record);
    }
  }

  /** Forgets the runs whose end this step processed, and cleans up after the children that it removed. */
  tidy({ changed, tree }: Step): void {
    for (const path of changed) {
      const node = tree.nodes.get(path);
      if (node) this.envFiles.follow(node);
      if (node) continue;
      removePipes(this.#deps.instance.folder, path);
      this.envFiles.forget(path);
      this.lastRuns.forget(path);
    }
    for (const [id, run] of this.#ended) {
      this.runs.delete(id);
      this.#recovery.lingering.delete(run);
    }
    this.#ended.clear();
    this.sockets.tidy();
  }

  start(path: string, id: number): void {
    const run = this.#preparing.get(id);
    if (run) this.#enqueue(run);
    else this.#deps.driver.post({ type: "lost", path, run: id });
  }

  stop(id: number): void {
    const supervised = this.runs.get(id);
    supervised?.monitor.end();
    (supervised?.run ?? this.#preparing.get(id))?.stop();
  }

  /** Kills every run, and lets no stop command or hook follow. `what` completes "because …". */
  killAll(what: string): void {
    this.#killedFor = { kind: "outside", what, wallMs: Date.now() };
    for (const run of [...[...this.runs.values()].map(({ run }) => run), ...this.#inHooks])
      run.send({ type: "kill", skipsCleanup: true });
  }

  /** Whether the last supervisor had begun this run, and left no process of it. */
  isLost(run: number): boolean {
    return this.#recovery.lost.has(run);
  }

  /** Whether a hook is still running for a run that the tree no longer has. A step follows its end. */
  get hasLingering(): boolean {
    return this.#recovery.lingering.size > 0;
  }

  /** The runs that are in a hook, and are not among `runs`. */
  get #inHooks(): Run[] {
    return [...this.#preparing.values(), ...this.#recovery.lingering].filter(
      ({ phase }) => phase !== "preparing",
    );
  }

  #forget(record: RunRecord): void {
    this.#deps.records.delete(record.run);
    if (record.isBeside) removePipes(this.#deps.instance.folder, pipeStemOf(record));
  }

  #enqueue(run: Run): void {
    this.spawns.add(run, this.#preparing.size, () => this.#prepare(run));
  }

  /** Spawns the run, unless it is no longer wanted: the tree and the config may have changed while it was queued. */
  #prepare(run: Run): void {
    if (run.phase !== "preparing") return;
    const recipe = this.#deps.recipeOf(run.path);
    const node = this.#deps.driver.tree.nodes.get(run.path);
    const live = node && runsOf(node).find((each) => each.run === run.id);
    if (!recipe || !live || live.kind === "stopping" || node.stop) run.stop();
    else if (this.#lingers(run.path)) void this.#prepareLater(run);
    else if (recipe.program.loginEnv !== "none" && !this.login.isRead)
      void this.login.read().then(() => this.#enqueue(run));
    else {
      // A kept recipe is not for the run that is to replace it.
      if (node.keeps === undefined || node.keeps === live.definition) run.recipe = recipe;
      const last = this.lastRuns.at(run.path);
      // For a replacement, the run before may be the one that is still working.
      const isStale = node.other?.run === run.id && (last?.run ?? 0) < node.lastRun;
      this.lastRuns.write(run.id, run.recipe, isStale ? this.#askingRun(node) : last);
      run.send({ type: "prepared" });
    }
  }

  #askingRun({ other, lastRun }: Node): LastRun | undefined {
    const asking = other && kindOf(other.cause) === "self_restart" ? this.runs.get(lastRun)?.run : undefined;
    return asking && askingRunOf(asking.record, asking.streams.lastLines);
  }

  /** Whether a run of the last supervisor is still in its `after_stop` hook at this path. */
  #lingers(path: string): boolean {
    return (
      this.#recovery.lingering.size > 0 &&
      [...this.#recovery.lingering].some((earlier) => earlier.path === path)
    );
  }

  async #prepareLater(run: Run): Promise<void> {
    const { driver } = this.#deps;
    const { id, path } = run;
    driver.post({ type: "preparing", path, run: id });
    await driver.stepped.until(() => !this.#lingers(path));
    driver.post({ type: "prepared", path, run: id });
    this.#enqueue(run);
  }

  async #beforeHook(run: Run, hook: RunHook): Promise<void> {
    const { driver } = this.#deps;
    const { id, path } = run;
    this.#learnSecrets(run.recipe);
    if (hook === "before_start") return driver.post({ type: "preparing", path, run: id });
    this.runs.get(id)?.monitor.end();
    await this.#context.leftoversKilled;
    // By the next turn the tree has heard of the run's end, and of any limit that caused it.
    await nextTurn();
    const { end } = run.record;
    const cause = causeOfStop(driver.tree.nodes.get(path), id);
    this.lastRuns.write(id, run.recipe, end && run.describe(end, cause));
  }

  #beforeSpawn({ id, path, recipe, record }: Run): Confinement | undefined {
    const { driver, limits, store } = this.#deps;
    if (record.hasBegun) driver.post({ type: "prepared", path, run: id });
    this.envFiles.note(recipe, driver.tree.nodes.get(path)?.other?.run === id ? id : undefined);
    this.#learnSecrets(recipe);
    // If the run cannot be stored, the next supervisor would know nothing of it, and would run the job a second time.
    if (store.unsaved !== undefined && recipe.path.startsWith("jobs/")) throw new Error(store.unsaved);
    return limits.admit(recipe, id);
  }

  /** The config alone does not tell what a run gets from its env files, the login shell or the shell that added it. */
  #learnSecrets(recipe: Recipe): void {
    if (hasEnvFile(recipe) || recipe.program.loginEnv === "all" || recipe.inherited)
      this.#learnEnvironment(recipe);
  }

  #learnEnvironment(recipe: Recipe): void {
    // Run id 0 is used, so that a value that contains the id does not become a new secret at every run.
    // If something is wrong with the environment, the spawn reports it.
    attempt(() => this.#deps.secrets.learn(withoutPrivate(environmentOf(this.#context, recipe, 0))));
  }

  #monitorOf(run: Run): Monitor {
    const { driver, secrets } = this.#deps;
    const { clock, host, families, notice, sockets } = this.#context;
    return new Monitor(run, { clock, host, families, notice, sockets, mask: secrets.mask }, (event) =>
      driver.post(event),
    );
  }

  #supervise(run: Run, isReady: boolean, confinement?: Confinement): void {
    const monitor = this.#monitorOf(run);
    const claim = this.claims.get(run.path);
    if (claim) run.streams.attach(claim, run.id);
    const node = this.#deps.driver.tree.nodes.get(run.path);
    const other =
      node?.other && this.runs.get(node.other.run === run.id ? node.lastRun : node.other.run)?.run;
    if (other) [run.streams.other, other.streams.other] = [other.streams, run.streams];
    this.#preparing.delete(run.id);
    this.runs.set(run.id, { run, monitor });
    void monitor.watch(isReady);
    this.#deps.limits.watch(run, monitor, confinement);
  }

  /**
   * Tells the tree of a fault at once, so that the child is not shown as running while its stop command or its hook
   * runs. The limiter goes first, because the system may have killed the run for a limit.
   */
  #onFault(run: Run, fault: Fault): void {
    if (!this.#preparing.has(run.id)) this.#deps.limits.finish(run);
    this.#deps.driver.post({ type: "faulted", path: run.path, run: run.id, fault });
  }

  #onEnd(run: Run, end: RunEnd): void {
    const { driver, limits } = this.#deps;
    const { id, path, recipe } = run;
    const hadProcess = !this.#preparing.delete(id);
    this.#ended.set(id, run);
    this.sockets.onEnd(id);
    this.lastRuns.removeLater(id);
    this.runs.get(id)?.monitor.end();
    if (hadProcess) limits.finish(run);
    // A set-up step may write an env file that it reads too, which is no reason to run it again.
    if (recipe.program.ready.kind === "exit" && driver.tree.nodes.get(path)?.lastRun === id)
      this.envFiles.note(recipe);
    if (end.kind === "cancelled") {
      driver.post({ type: "lost", path, run: id });
      return;
    }
    const hint = recipe.program.listen?.length ? hintFor(namesOf(recipe), run.streams.lastLines) : undefined;
    if (end.kind === "exited")
      driver.post({ type: "ended", path, run: id, exit: hint ? { ...end.exit, hint } : end.exit });
    else driver.post({ type: "spawn_failed", path, run: id, problem: end.problem });

    const attachment = hadProcess ? run.streams.attachment : this.claims.get(path);
    attachment?.finish(end);
    if (!attachment || this.claims.get(path) !== attachment) return;
    // The detach reaches the tree along with the run's end, so that no next run is started for this client.
    this.claims.delete(path);
    driver.post({ type: "detach", path, what: "its client's run ended" });
  }
}
