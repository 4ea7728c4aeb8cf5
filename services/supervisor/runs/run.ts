import { readFileSync } from "node:fs";
import { Notifier } from "../../../lib/async/notifier.ts";
import { Controller, sleep } from "../../../lib/async/wait.ts";
import type { SteadyClock } from "../../../lib/clock.ts";
import { resolveIn } from "../../../lib/config/paths.ts";
import type { Command } from "../../../lib/config/types.ts";
import { fillIn } from "../../../lib/config/variables.ts";
import { attempt, messageOf } from "../../../lib/errors.ts";
import { orphanExitOf } from "../../../lib/instance/orphan-exits.ts";
import type { Confinement } from "../../../lib/os/confinement.ts";
import type { Exit, OpenFamily, ProcessId } from "../../../lib/os/os.ts";
import { canonical, type Recipe } from "../config/recipes.ts";
import type { Logs } from "../logs/logs.ts";
import type { Cause, Fault } from "../tree/model.ts";
import type { CommandResult, CommandRunner } from "./commands.ts";
import { type LastRun, lastRunOf } from "./core/last-run.ts";
import {
  advance,
  type Effect,
  type Event,
  initialState,
  needsAfterStop,
  needsCleanup,
  type Rules,
  type RunEnd,
  type RunHook,
  type State,
} from "./core/machine.ts";
import type { Families } from "./family.ts";
import type { Hooks } from "./hooks.ts";
import {
  argvOf,
  describeLaunchError,
  type LaunchContext,
  type SpawnOptions,
  spawnOptionsOf,
} from "./launch.ts";
import type { Notifications } from "./notify/notifications.ts";
import { isOfThisBoot, pipeStemOf, type RunRecord } from "./record.ts";
import type { HeldSockets } from "./sockets/held-sockets.ts";
import { Stopper } from "./stopper.ts";
import { logTargetOf, outputPipesOf, pipesOf, Streams } from "./streams.ts";
import type { Survivors } from "./survivors.ts";
import type { Terminals } from "./terminal/terminals.ts";

export interface RunContext extends LaunchContext {
  readonly clock: SteadyClock;
  readonly families: Families;
  readonly commands: CommandRunner;
  readonly hooks: Hooks;
  readonly notifications: Notifications;
  readonly logs: Logs;
  readonly survivors: Survivors;
  readonly sockets: HeldSockets;
  readonly terminals: Terminals;
  /**
   * Resolves once the last supervisor's leftovers have been killed. A stop command or a hook must wait for that, or it
   * would be killed as one of them.
   */
  readonly leftoversKilled: Promise<void>;
  readonly save: (record: RunRecord) => void;
  readonly notice: (path: string, text: string) => void;
  /** Whether the child at this path is done when it exits with 0. */
  readonly mayFinish: (path: string) => boolean;
  /** Returns the limits that the run is to be spawned with. Throws if it may not start. */
  readonly beforeSpawn: (run: Run) => Confinement | undefined;
  readonly onSpawn: (run: Run, confinement: Confinement | undefined) => void;
  /** Called when the run is over, and its stop command or `after_stop` hook is about to run. `onEnd` follows that. */
  readonly onFault: (run: Run, fault: Fault) => void;
  /** The hook starts once this has resolved. */
  readonly beforeHook: (run: Run, hook: RunHook) => Promise<void>;
  readonly onEnd: (run: Run, end: RunEnd) => void;
}

/** Carries out the effects of one run's state machine, and feeds what comes of them back to it. */
export class Run {
  readonly streams: Streams;
  /** Notifies when its phase changes, and when it has left a note or said something by `ready: notify`. */
  readonly changed = new Notifier();
  /** A reload replaces it, as long as only settings that need no restart have changed. */
  recipe: Recipe;
  /** The members of its family that could not be killed. */
  survivors: readonly ProcessId[] = [];
  /** Set once it has ended. */
  end: RunEnd | undefined;
  readonly #context: RunContext;
  readonly #stopper: Stopper;
  readonly #effects: { effect: Effect; phaseOver: Controller }[] = [];
  /** The pids whose exit is awaited: the main process, and any that was the main one before. */
  readonly #watched = new Set<number>();
  #isPerforming = false;
  #state: State;
  #record: RunRecord;
  /** Aborted when the present phase ends, which cancels the effects that the phase began. */
  #phaseOver = new Controller();
  #cancelTimer: (() => void) | undefined;
  #spawnOptions: SpawnOptions | undefined;
  #outputs: string[] | undefined;

  constructor(context: RunContext, record: RunRecord) {
    this.#context = context;
    this.#stopper = new Stopper(context, this);
    this.#record = record;
    this.#state = initialState(record);
    this.recipe = record.recipe;
    this.streams = new Streams(pipeStemOf(record), (text) =>
      context.logs.append(this.path, logTargetOf(context.instance.folder, this.recipe), text),
    );
  }

  get id(): number {
    return this.#record.run;
  }

  get path(): string {
    return this.recipe.path;
  }

  get record(): RunRecord {
    return this.#record;
  }

  get phase(): State["phase"]["kind"] {
    return this.#state.phase.kind;
  }

  /** How its main process ended, once it has. */
  get exit(): Exit | undefined {
    return this.#state.exit;
  }

  get family(): OpenFamily {
    this.#outputs ??= outputPipesOf(this.#context.instance.folder, pipeStemOf(this.#record));
    const { run, main, firstStartTime, isMainLongGone } = this.#record;
    return { run, main, firstStartTime, isMainLongGone, outputs: this.#outputs };
  }

  /** Whether its stop command or its `after_stop` hook has yet to clean up after it. */
  get needsCleanup(): boolean {
    return needsCleanup(this.#state, this.#rules) || needsAfterStop(this.#state, this.#rules);
  }

  /** Whether the system would refuse us a signal to its main process. */
  get refusesSignals(): boolean {
    return this.#context.families.areOutOfReach([this.#record.main]);
  }

  get #rules(): Rules {
    const { ready, stop, hooks } = this.recipe.program;
    return {
      hasStopCommand: stop.command !== null,
      stopTarget: stop.target,
      stopTimeoutMs: stop.timeoutMs,
      hasReady: ready.kind !== "spawn",
      mayFinish: this.#context.mayFinish(this.path),
      hasBeforeStart: hooks?.before_start !== undefined,
      hasAfterStop: hooks?.after_stop !== undefined,
    };
  }

  send(event: Event): void {
    const before = this.phase;
    const { state, effects } = advance(this.#state, event, this.#rules, this.#context.clock.nowMs());
    this.#state = state;
    if (this.phase !== before) {
      this.#phaseOver.abort();
      this.#phaseOver = new Controller();
      this.changed.notify();
    }
    for (const effect of effects) {
      if (effect.type === "set_timer") this.#perform(effect, this.#phaseOver);
      else this.#effects.push({ effect, phaseOver: this.#phaseOver });
    }
    if (!this.#isPerforming) void this.#performAll();
  }

  /** Takes over a run of the last supervisor, and opens its pipes again. */
  adopt(): void {
    const { host, instance, notice, notifications, terminals } = this.#context;
    const { main: stored, bootId, awaitedPidFile } = this.#record;
    const wasAlive = bootId === host.bootId && this.#watch(stored);
    if (bootId === host.bootId) notifications.adopt(this);
    // Before it ended, it may have named another process as the main one.
    if (!wasAlive) notifications.drain(this.id);
    const { main, stopByMs, notifySocket } = this.#record;
    const isAlive = wasAlive || main !== stored;
    try {
      this.streams.open(host, instance.folder, this.recipe, isAlive ? main : undefined);
      const { tty } = this.recipe.program;
      const { terminalOutput } = this.streams;
      if (tty)
        this.streams.terminal = terminals.reopen(this.id, tty, terminalOutput, (text) =>
          notice(this.path, text),
        );
    } catch (error) {
      notice(
        this.path,
        `was adopted without its output, which is lost until it restarts: ${messageOf(error)}`,
      );
    }
    this.streams.closeTheirs();
    if (!isAlive) {
      notifications.close(this.id);
      this.abandon();
      return;
    }
    // The last supervisor may have ended between the spawn and this call.
    this.#entrust();
    this.send({ type: "spawned", awaitsPidFile: awaitedPidFile !== null });
    // A request for more time may be waiting in its socket, and is read before the tree repeats the stop.
    if (notifySocket !== undefined && stopByMs !== undefined) this.stop();
    notifications.resume(this);
    // Its terminal has hung up, and no process can be given another.
    if (this.recipe.program.tty && !this.streams.terminal)
      this.kill("its terminal closed when both the launcher and the supervisor ended");
  }

  /** Makes a member of its family the main process. While a pid file is awaited, that decides. */
  takeAsMain(pid: number): boolean {
    const { main: first, firstStartTime = first.startTime, awaitedPidFile } = this.#record;
    if (pid === first.pid || awaitedPidFile !== null || this.#state.exit) return true;
    const head = { ...this.#record, isMainLongGone: this.phase === "preparing" };
    const members = this.#context.host.families([head]).get(this.id);
    const main = members?.find((member) => member.pid === pid);
    if (!main || !this.#watch(main)) return false;
    this.#save({ main, firstStartTime });
    return true;
  }

  save(change: Pick<RunRecord, "note" | "notified" | "notifySocket">): void {
    this.#save(change);
    this.changed.notify();
  }

  /** Leaves what remains of a run of the last supervisor to be killed with the other leftovers. */
  abandon(): void {
    const { host, instance } = this.#context;
    const exit = host.exitOf?.(this.#record.main) ?? orphanExitOf(instance.folder.path, this.#record.main);
    this.#record = { ...this.#record, isMainLongGone: !host.isAlive(this.#record.main) };
    this.send({ type: "found_dead", exit, isOfThisBoot: isOfThisBoot(host, this.#record) });
  }

  stop(): void {
    const { main, stopByMs: askedUntilMs } = this.#record;
    // `isAlive` reads /proc, which adds up when a thousand runs stop. Only a run with a stop command needs the
    // answer.
    const isGone = main.pid === 0 || (this.#rules.hasStopCommand && !this.#context.host.isAlive(main));
    this.send({
      type: "stop",
      main: isGone ? "gone" : this.refusesSignals ? "out_of_reach" : "alive",
      askedUntilMs,
    });
  }

  kill(because?: string): void {
    const isNews = because !== undefined && this.#record.killedBecause === undefined;
    if (isNews && this.phase !== "ended") this.#save({ killedBecause: because });
    this.send({ type: "kill", skipsCleanup: false });
  }

  signalMain(signal: string): void {
    this.#context.host.signal(this.#record.main, signal);
  }

  /** Takes on the settings that need no restart. Those that the next supervisor needs are stored. */
  updateRecipe(recipe: Recipe): void {
    const storedPart = ({ program }: Recipe): string =>
      canonical([program.limits, program.stop, program.hooks]);
    const isSame = storedPart(recipe) === storedPart(this.recipe);
    this.recipe = recipe;
    if (isSame || this.phase === "ended") return;
    this.#save({ recipe });
    this.send({ type: "tick" });
  }

  /** What HEARTWOOD_LAST_RUN says of it. */
  describe(end: RunEnd, cause: Cause | undefined): LastRun {
    const { startedWallMs: startWallMs, afterStop } = this.#record;
    const isSkipped = this.#rules.hasAfterStop && this.#state.afterStop === "skipped";
    return lastRunOf({
      ...{ run: this.id, end, cause, startWallMs, lastLines: this.streams.lastLines },
      note: this.#record.note,
      endWallMs: this.#record.ending?.wallMs ?? Date.now(),
      afterStop: isSkipped ? "skipped" : afterStop,
    });
  }

  /** The run's environment, working folder and user. For an adopted run, they are worked out again from its recipe. */
  async spawnOptions(): Promise<SpawnOptions> {
    if (!this.#spawnOptions && this.recipe.program.loginEnv !== "none") await this.#context.login.read();
    this.#spawnOptions ??= spawnOptionsOf(this.#context, this.recipe, this.id);
    return this.#spawnOptions;
  }

  /** Runs a probe or a stop command with the run's environment. Throws, with the cause, if that cannot be started. */
  async runBeside(command: Command, signal: AbortSignal, withPid = true): Promise<CommandResult> {
    const { host, commands, survivors } = this.#context;
    try {
      const { env: own, ...rest } = await this.spawnOptions();
      const { HEARTWOOD_PID: _, ...withoutPid } = own;
      const env = withPid ? { ...own, HEARTWOOD_PID: String(this.#record.main.pid) } : withoutPid;
      return await commands.run({ ...rest, env, argv: argvOf(host, command, env) }, signal, (head, members) =>
        survivors.add(this.path, head, members),
      );
    } catch (error) {
      throw new Error(describeLaunchError(error, this.recipe, command));
    }
  }

  /**
   * Carries out the queued effects in order. It awaits only the asynchronous ones, so that a spawn or a signal
   * happens during the tree's step that asked for it.
   */
  async #performAll(): Promise<void> {
    this.#isPerforming = true;
    for (let next = this.#effects.shift(); next; next = this.#effects.shift()) {
      const result = this.#perform(next.effect, next.phaseOver);
      const event = result instanceof Promise ? await result : result;
      if (event && next.phaseOver === this.#phaseOver) this.send(event);
    }
    this.#isPerforming = false;
  }

  #perform(effect: Effect, phaseOver: Controller): Event | undefined | Promise<Event | undefined> {
    const { clock, families, notice, onFault } = this.#context;
    switch (effect.type) {
      case "spawn":
        return this.#spawn();
      case "read_pid_file":
        return this.#readPidFile(effect.afterMs, phaseOver.signal);
      case "save":
        return void this.#save({ ...effect.change, recipe: this.recipe });
      case "set_timer":
        this.#cancelTimer?.();
        this.#cancelTimer = clock.at(effect.atMs, () => this.send({ type: "tick" }));
        return undefined;
      case "run_stop_command":
        this.signalMain("SIGCONT");
        return this.#stopper.runStopCommand(phaseOver.signal, true);
      case "signal":
        if (effect.target === "main") return void this.#stopper.askToStop([this.#record.main]);
        return families.members(this.#record).then((members) => void this.#stopper.askToStop(members));
      case "await_family":
        return this.#stopper.awaitFamily(effect.stoppedBy, phaseOver);
      case "kill_family":
        return this.#stopper.killFamily(effect.killsMain);
      case "report_fault":
        return void onFault(this, effect.fault);
      case "run_hook":
        return this.#runHook(effect.hook, phaseOver.signal);
      case "run_cleanup":
        return this.#stopper.runCleanup(phaseOver.signal);
      case "notice":
        return void notice(this.path, effect.text);
      case "finish":
        return void this.#finish(effect.end, effect.survivors);
    }
  }

  #spawn(): Event {
    const { host, instance, beforeSpawn, onSpawn, terminals } = this.#context;
    const { recipe } = this;
    const { command, pidFile, health, ready, stop } = recipe.program;
    let confinement: Confinement | undefined;
    try {
      confinement = beforeSpawn(this);
      // Our own services may start after the children, and use the descriptors that those must leave.
      if (!this.path.startsWith("system/")) host.checkRoom();
      const options = spawnOptionsOf(this.#context, recipe, this.id);
      const awaitedPidFile = pidFile === null ? null : resolveIn(recipe.folder, fillIn(pidFile, options.env));
      const stdio = this.streams.open(host, instance.folder, recipe);
      const { tty } = recipe.program;
      if (tty)
        this.streams.terminal = terminals.create(this.id, tty, options.user, this.streams.terminalOutput);
      const request = {
        ...options,
        argv: argvOf(host, command, options.env),
        run: this.id,
        stdio,
        terminal: this.streams.terminal?.device,
        confinement,
      };
      const startedWallMs = Date.now();
      if (recipe !== this.#record.recipe || awaitedPidFile !== null) this.#save({ recipe, awaitedPidFile });
      const handed = this.#context.notifications.handTo(this.#context.sockets.handTo(request, recipe), this);
      const main = host.spawn(handed, (exit) => this.#onExit(main, exit));
      this.#watched.add(main.pid);
      this.streams.closeTheirs();
      this.#save({ main, startedWallMs });
      if (health || ready.kind === "probe" || stop.command) this.#spawnOptions = options;
    } catch (error) {
      return { type: "spawn_failed", problem: describeLaunchError(error, recipe, command) };
    }
    onSpawn(this, confinement);
    return { type: "spawned", awaitsPidFile: pidFile !== null };
  }

  async #readPidFile(afterMs: number, signal: AbortSignal): Promise<Event | undefined> {
    const { families } = this.#context;
    if (afterMs > 0) await sleep(afterMs, signal);
    const members = await families.members(this.#record);
    if (signal.aborted) return undefined;
    const { main: first, awaitedPidFile } = this.#record;
    const pid = readPid(awaitedPidFile ?? "");
    // Only a member of the family is believed: the file may be left over from another run.
    const main = members.find((member) => member.pid === pid);
    const isAnotherProcess = main?.pid !== first.pid;
    if (main && (!isAnotherProcess || this.#watch(main))) {
      this.#save({
        awaitedPidFile: null,
        ...(isAnotherProcess && { main, firstStartTime: first.startTime }),
      });
      return { type: "main_found", isAnotherProcess };
    }
    const problem = `it exited, and its pid_file ${this.recipe.program.pidFile} names no process that it left running`;
    return { type: "main_not_found", problem: members.length === 0 ? problem : undefined };
  }

  async #runHook(hook: RunHook, signal: AbortSignal): Promise<Event> {
    const { hooks, beforeHook } = this.#context;
    const { streams } = this;
    if (hook === "after_stop") {
      streams.close();
      this.#save({ ending: this.#record.ending ?? { wallMs: Date.now(), tail: streams.tail } });
    }
    await beforeHook(this, hook);
    const log = (lines: string): void => streams.writeAside(lines);
    const { problem, output } = await hooks.run({ hook, recipe: this.recipe, run: this.id, log }, signal);
    // The run has no output of its own to explain its failure.
    if (hook === "before_start" && problem !== undefined)
      streams.remember(output.isLineOpen ? `${output.text}\n` : output.text);
    return { type: "hook_ended", problem };
  }

  #finish(end: RunEnd, survivors: readonly ProcessId[]): void {
    this.#cancelTimer?.();
    this.#context.notifications.close(this.id);
    this.end = end;
    this.survivors = survivors;
    if (survivors.length > 0) this.#context.survivors.add(this.path, this.#record, survivors);
    this.streams.close();
    this.#context.onEnd(this, end);
  }

  /** False if the process is gone. */
  #watch(main: ProcessId): boolean {
    if (this.#watched.has(main.pid)) return true;
    const isThere = this.#context.host.adopt(main, (exit) => this.#onExit(main, exit));
    if (isThere) this.#watched.add(main.pid);
    return isThere;
  }

  #onExit(main: ProcessId, exit: Exit): void {
    this.#watched.delete(main.pid);
    // What it sent before it ended comes first, since that may name another main process.
    this.#context.notifications.drain(this.id);
    if (main.pid !== this.#record.main.pid) return;
    this.send({
      type: "exited",
      exit: exit.kind === "unknown" ? orphanExitOf(this.#context.instance.folder.path, main) : exit,
    });
  }

  #save(change: Partial<RunRecord>): void {
    this.#record = { ...this.#record, ...change };
    this.#context.save(this.#record);
    if (change.main) this.#entrust();
  }

  /** On Windows, has the launcher hold the run's process and pipes, so that they outlast this supervisor. */
  #entrust(): void {
    const { host, instance } = this.#context;
    host.entrust?.(this.id, this.#record.main, pipesOf(instance.folder, pipeStemOf(this.#record)));
  }
}

function readPid(file: string): number | undefined {
  return attempt(() => Number.parseInt(readFileSync(file, "latin1"), 10));
}
