import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { Bell } from "../../../lib/async/bell.ts";
import { sleep } from "../../../lib/async/wait.ts";
import type { SteadyClock } from "../../../lib/clock.ts";
import type { Command } from "../../../lib/config/types.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { fillIn } from "../../../lib/config/variables.ts";
import { messageOf } from "../../../lib/errors.ts";
import type { Confinement } from "../../../lib/os/confinement.ts";
import { describeExit } from "../../../lib/os/exit.ts";
import type { Exit, ProcessId } from "../../../lib/os/os.ts";
import { canonical, type Recipe } from "../config/recipes.ts";
import type { Logs } from "../logs/logs.ts";
import type { ErrandResult, Errands } from "./errand.ts";
import type { Families } from "./family.ts";
import { argvOf, describeLaunchError, type LaunchContext, type Setting, settingOf } from "./launch.ts";
import type { RunRecord } from "./record.ts";
import { logTargetOf, Streams } from "./streams.ts";

const PID_FILE_POLL_MS = 20;
const SLOW_KILL_MS = 10_000;

export interface RunContext extends LaunchContext {
  readonly clock: SteadyClock;
  readonly families: Families;
  readonly errands: Errands;
  readonly logs: Logs;
  readonly save: (record: RunRecord) => void;
  readonly notice: (path: string, text: string) => void;
}

/** `problem` is set when it ended before it had really started. */
export interface RunEnd {
  readonly exit: Exit;
  readonly problem?: string;
}

/** One spawn of a child, from its start until its whole family is gone. It holds no policy. */
export class Run {
  /** For the journal, when the kill did not come from the tree and would look like a stranger's. */
  killedBecause: string | undefined;
  readonly streams: Streams;
  /** Rings when its main process changes or ends, and when it is told to stop. */
  readonly changed = new Bell();
  /** The settings that can change while it runs follow the config. */
  recipe: Recipe;
  readonly #context: RunContext;
  #record: RunRecord;
  #setting: Setting | undefined;
  #exit: Exit | undefined;
  #killed = false;
  #stopByMs: number | undefined;
  /** Set once it is asked to stop. It fires when the time to stop gracefully is up. */
  #grace: AbortController | undefined;

  private constructor(context: RunContext, record: RunRecord) {
    this.#context = context;
    this.#record = record;
    this.recipe = record.recipe;
    this.streams = new Streams((text) =>
      context.logs.append(this.path, logTargetOf(context.instance.folder, this.recipe), text),
    );
  }

  /** `stored` is its record as it stands. Throws if it cannot be started. */
  static spawn(context: RunContext, stored: RunRecord, recipe: Recipe, confinement?: Confinement): Run {
    const { host, instance } = context;
    const id = stored.run;
    const { command, pidFile } = recipe.program;
    host.checkRoom();
    const setting = settingOf(context, recipe, id);
    const awaitedPidFile = pidFile === null ? null : resolve(recipe.folder, fillIn(pidFile, setting.env));
    const record = { ...stored, recipe, startedWallMs: Date.now(), awaitedPidFile };
    const run = new Run(context, record);
    try {
      const stdio = run.streams.open(host, instance.folder, recipe);
      const request = { ...setting, argv: argvOf(host, command, setting.env), run: id, stdio, confinement };
      if (recipe !== stored.recipe || awaitedPidFile !== null) context.save(record);
      const main = host.spawn(request, (exit) => run.#onExit(main, exit));
      run.streams.closeTheirs();
      run.#save({ ...record, main });
    } catch (error) {
      run.streams.close();
      throw error;
    }
    if (recipe.program.health || recipe.program.ready.kind === "probe" || recipe.program.stop.command)
      run.#setting = setting;
    return run;
  }

  /** Opens its pipes again. If its main process is gone, there is only its output to take in. */
  static adopt(context: RunContext, record: RunRecord): { run: Run; alive: boolean } {
    const run = new Run(context, record);
    const { host, instance } = context;
    const alive =
      record.bootId === host.bootId && host.adopt(record.main, (exit) => run.#onExit(record.main, exit));
    try {
      run.streams.open(host, instance.folder, record.recipe);
    } catch (error) {
      context.notice(
        run.path,
        `was adopted without its output, which is lost until it restarts: ${messageOf(error)}`,
      );
    }
    run.streams.closeTheirs();
    return { run, alive };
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

  /** Whether its main process is known and alive, and it has not been told to stop. */
  get isWatchable(): boolean {
    return this.#record.awaitedPidFile === null && this.#exit === undefined && !this.#isEnding;
  }

  get #isEnding(): boolean {
    return this.#killed || this.#grace !== undefined;
  }

  /** The run's own environment, folder and user. An adopted run's are made again. */
  async setting(): Promise<Setting> {
    if (!this.#setting && this.recipe.program.loginEnv !== "none") await this.#context.login.read();
    this.#setting ??= settingOf(this.#context, this.recipe, this.id);
    return this.#setting;
  }

  /** Runs a probe or a stop command beside it. Throws, with the cause, if that cannot be started. */
  async runBeside(command: Command, signal: AbortSignal): Promise<ErrandResult> {
    const { host, errands } = this.#context;
    try {
      const { env, ...rest } = await this.setting();
      const withPid = { ...env, HEARTWOOD_PID: String(this.#record.main.pid) };
      return await errands.run({ ...rest, env: withPid, argv: argvOf(host, command, withPid) }, signal);
    } catch (error) {
      throw new Error(describeLaunchError(error, this.recipe, command));
    }
  }

  /** Takes on the settings that need no restart. New limits are stored, since the system holds them too. */
  follow(recipe: Recipe): void {
    const sameLimits = canonical(recipe.program.limits) === canonical(this.recipe.program.limits);
    this.recipe = recipe;
    if (!sameLimits) this.#save({ ...this.#record, recipe });
  }

  signalMain(signal: string): void {
    this.#context.host.signal(this.#record.main, signal);
  }

  stop(): void {
    if (this.#killed) return;
    const { clock } = this.#context;
    this.#stopByMs ??= Math.min(
      this.#record.stopByMs ?? Number.POSITIVE_INFINITY,
      clock.nowMs() + this.recipe.program.stop.timeoutMs,
    );
    this.#grace ??= clock.abortAfter(this.#stopByMs - clock.nowMs());
    this.changed.ring();
  }

  kill(because?: string): void {
    this.killedBecause ??= because;
    this.#killed = true;
    this.#grace?.abort();
    this.changed.ring();
  }

  /** Sees the run through. It resolves when the whole family is gone and its output is stored. */
  async live(): Promise<RunEnd> {
    const problem = await this.#awaitPidFile();
    await this.changed.until(() => this.#exit !== undefined || this.#isEnding);
    const gone =
      this.#grace && !this.#grace.signal.aborted && (await this.#stopGracefully(this.#grace.signal));
    this.kill();
    if (!gone) await this.#killFamily();
    this.streams.close();
    return { exit: this.#exit ?? { kind: "unknown" }, problem };
  }

  async #killFamily(): Promise<void> {
    const { families, host, notice } = this.#context;
    const text = "has a process that SIGKILL does not end; nothing replaces it until that is gone";
    const warning = setTimeout(() => notice(this.path, text), SLOW_KILL_MS);
    if (this.#exit === undefined) this.signalMain("SIGKILL");
    host.confiner.kill(this.id);
    await families.kill(this.#record);
    await this.changed.until(() => this.#exit !== undefined);
    clearTimeout(warning);
  }

  /** The main process first, so that a master can let its workers finish; then whatever it left. True if all are gone. */
  async #stopGracefully(timeUp: AbortSignal): Promise<boolean> {
    const { families, notice } = this.#context;
    const { signal, command, target, timeoutMs } = this.recipe.program.stop;
    let allAtOnce = target === "family" && command === null;
    if (this.#record.stopByMs === undefined) {
      const stoppedByCommand =
        command !== null && this.#exit === undefined && (await this.#runStopCommand(command, timeUp));
      allAtOnce = target === "family" && !stoppedByCommand;
      if (allAtOnce) families.signal(await families.members(this.#record), signal);
      else if (!stoppedByCommand) families.signal([this.#record.main], signal);
      this.#save({ ...this.#record, stopByMs: this.#stopByMs });
    }
    await this.changed.until(() => this.#exit !== undefined, timeUp);
    let signalled = allAtOnce;
    const gone = await families.untilGone(this.#record, timeUp, (members) => {
      if (!signalled) families.signal(members, signal);
      signalled = true;
    });
    if (!gone && !this.#killed)
      notice(this.path, `is being killed: it has not stopped within ${formatDuration(timeoutMs)}`);
    return gone;
  }

  async #runStopCommand(command: Command, timeUp: AbortSignal): Promise<boolean> {
    this.signalMain("SIGCONT");
    let problem: string;
    try {
      const { exit, output } = await this.runBeside(command, timeUp);
      if (output !== "") this.streams.write("stop", output);
      if (!exit || (exit.kind === "code" && exit.code === 0)) return true;
      problem = `it ${describeExit(exit)}`;
    } catch (error) {
      problem = messageOf(error);
    }
    this.#context.notice(this.path, `gets the stop signal, because its stop command failed: ${problem}`);
    return false;
  }

  /** A program that daemonises exits with 0 and names its real main process in a file. */
  async #awaitPidFile(): Promise<string | undefined> {
    const { families, host } = this.#context;
    for (
      let file = this.#record.awaitedPidFile;
      file !== null && !this.#isEnding;
      await sleep(PID_FILE_POLL_MS)
    ) {
      const exit = this.#exit;
      if (exit && (exit.kind !== "code" || exit.code !== 0)) return undefined;
      const members = await families.members(this.#record);
      const pid = readPid(file);
      // Only a member of the family is believed: the file may be left over from another run.
      const main = members.find((member) => member.pid === pid);
      const same = main?.pid === this.#record.main.pid;
      if (main && (same || host.adopt(main, (how) => this.#onExit(main, how)))) {
        if (!same) this.#exit = undefined;
        this.#save({ ...this.#record, main: same ? this.#record.main : main, awaitedPidFile: null });
        this.changed.ring();
        file = null;
      } else if (exit && members.length === 0) {
        return `it exited, and its pid_file ${this.recipe.program.pidFile} names no process that it left running`;
      }
    }
    return undefined;
  }

  #onExit(process: ProcessId, exit: Exit): void {
    if (process.pid !== this.#record.main.pid) return;
    this.#exit = exit;
    this.changed.ring();
  }

  #save(record: RunRecord): void {
    this.#record = record;
    this.#context.save(record);
  }
}

function readPid(file: string): number | undefined {
  try {
    return Number.parseInt(readFileSync(file, "latin1"), 10);
  } catch {
    return undefined;
  }
}
