import { type Controller, childController } from "../../../lib/async/wait.ts";
import type { SteadyClock } from "../../../lib/clock.ts";
import type { Command } from "../../../lib/config/types.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { messageOf } from "../../../lib/errors.ts";
import { describeExit } from "../../../lib/os/exit.ts";
import type { ProcessHost, ProcessId } from "../../../lib/os/os.ts";
import type { Recipe } from "../config/recipes.ts";
import type { CommandResult } from "./commands.ts";
import type { Event } from "./core/machine.ts";
import type { Families } from "./family.ts";
import type { RunRecord } from "./record.ts";
import type { Streams } from "./streams.ts";
import type { Terminals } from "./terminal/terminals.ts";

interface StopperContext {
  readonly host: ProcessHost;
  readonly clock: SteadyClock;
  readonly families: Families;
  readonly terminals: Terminals;
  readonly leftoversKilled: Promise<void>;
}

interface StoppedRun {
  readonly id: number;
  readonly recipe: Recipe;
  readonly record: RunRecord;
  readonly streams: Streams;
  signalMain(signal: string): void;
  runBeside(command: Command, signal: AbortSignal, withPid: boolean): Promise<CommandResult>;
}

/** Carries out the effects that end a run's family: its stop signal, its stop command and the kill. */
export class Stopper {
  readonly #context: StopperContext;
  readonly #run: StoppedRun;

  constructor(context: StopperContext, run: StoppedRun) {
    this.#context = context;
    this.#run = run;
  }

  askToStop(members: readonly ProcessId[]): void {
    const { families, terminals } = this.#context;
    const { signal } = this.#run.recipe.program.stop;
    // It comes first, since a program that has begun to stop may ignore further signals.
    if (this.#run.streams.terminal && signal === "SIGTERM") terminals.hangUp(members);
    families.signal(members, signal);
  }

  /** Gives the stop signal to the members that have not had it, and waits for them. */
  async awaitFamily(stoppedBy: "main" | "family" | "command", phaseOver: Controller): Promise<Event> {
    const { families } = this.#context;
    let isSignalled = stoppedBy === "family";
    const isGone = await families.untilGone(this.#run.record, phaseOver, (members) => {
      if (!isSignalled) this.askToStop(members);
      isSignalled = true;
      return stoppedBy === "command" || !families.areOutOfReach(members);
    });
    return { type: "family_checked", isGone };
  }

  async killFamily(killsMain: boolean): Promise<Event> {
    const { families, host } = this.#context;
    if (killsMain) this.#run.signalMain("SIGKILL");
    host.confiner.kill(this.#run.id);
    const survivors = await families.kill(this.#run.record);
    return {
      type: "cleared",
      survivors,
      mainSurvives: survivors.some(({ pid }) => pid === this.#run.record.main.pid),
    };
  }

  async runCleanup(signal: AbortSignal): Promise<Event> {
    const { timeoutMs } = this.#run.recipe.program.stop;
    await this.#context.leftoversKilled;
    const limit = this.#context.clock.abortAfter(timeoutMs, childController(signal));
    const ended = await this.runStopCommand(limit.signal, false);
    const isLate = limit.signal.aborted;
    limit.abort();
    return isLate
      ? { type: "command_ended", problem: `it did not end within ${formatDuration(timeoutMs)}` }
      : ended;
  }

  async runStopCommand(signal: AbortSignal, withPid: boolean): Promise<Event> {
    const { command } = this.#run.recipe.program.stop;
    if (command === null || signal.aborted) return { type: "command_ended" };
    try {
      const { exit, output } = await this.#run.runBeside(command, signal, withPid);
      if (output !== "") this.#run.streams.write("stop", output);
      const hasFailed = exit && (exit.kind !== "code" || exit.code !== 0);
      return { type: "command_ended", problem: hasFailed ? `it ${describeExit(exit)}` : undefined };
    } catch (error) {
      return { type: "command_ended", problem: messageOf(error) };
    }
  }
}
