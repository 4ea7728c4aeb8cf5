// The life of one run, as a state machine: `advance` takes a state and an event, and returns the next state and
// the effects to carry out. The supervisor's README draws the phases.
import { formatDuration } from "../../../../lib/config/units.ts";
import type { ProcessId } from "../../../../lib/os/os.ts";
import type { Exit, Fault } from "../../tree/model.ts";
import { WATCH_MS } from "../../tree/roll.ts";

type Target = "main" | "family";
/** The hooks that are steps of a run. `check` belongs to a command, and runs beside the run that it protects. */
export type RunHook = "before_start" | "after_stop";

/** What is known of a run's end, besides the exit of its main process. */
interface Ending {
  /** Set if the run counts as a failed start, to the reason. */
  readonly problem?: string;
  /** Set if it was killed because it had not stopped within this time. */
  readonly killedAfterMs?: number;
}

export type Phase =
  /** The run's record is stored, but it has no process yet. */
  | { readonly kind: "preparing" }
  | { readonly kind: "before_start" }
  /** It has a `pid_file`, which has yet to name its real main process. */
  | { readonly kind: "daemonising" }
  | { readonly kind: "spawned" }
  /** The run is ready. Its start counts as a success once the clock reaches `startedAtMs`. */
  | { readonly kind: "ready"; readonly startedAtMs: number }
  /** A graceful stop has three steps, which share one deadline. The first is only for a run with a `stop.command`. */
  | { readonly kind: "stop_command"; readonly untilMs: number; readonly isOutOfReach: boolean }
  | { readonly kind: "stopping_main"; readonly untilMs: number; readonly stoppedBy: Target | "command" }
  | { readonly kind: "stopping_family"; readonly untilMs: number }
  /** Its main process ended while no supervisor ran, and the start-up is killing the rest of its family. */
  | { readonly kind: "leftover" }
  /** Its family is being killed. Once `survivors` is set, only the main process's exit has yet to be reported. */
  | { readonly kind: "clearing"; readonly ending: Ending; readonly survivors?: readonly ProcessId[] }
  /** The run has crashed, and its stop command is now running to clean up after it. */
  | { readonly kind: "cleanup"; readonly ending: Ending; readonly survivors: readonly ProcessId[] }
  | { readonly kind: "after_stop"; readonly end: RunEnd; readonly survivors: readonly ProcessId[] }
  | { readonly kind: "ended" };

export interface State {
  readonly phase: Phase;
  /** How its main process ended, once it has. */
  readonly exit?: Exit;
  /**
   * Whether the stop command is to be run if the run crashes. It is "not_yet" until the start has succeeded, and
   * "never" once the command has been run or a shutdown has no time left for it.
   */
  readonly cleanup: "not_yet" | "on_crash" | "never";
  /** Whether the `after_stop` hook is still to be run. It is "skipped" when a shutdown has no time left for it. */
  readonly afterStop: "due" | "done" | "skipped";
  /** How much longer than its `stop.timeout` it has asked for. */
  readonly stopExtensionMs: number;
  /** How the run ended, if an earlier supervisor got as far as its `after_stop` hook. */
  readonly end?: RunEnd;
}

/** What the machine has stored with the run, so that the next supervisor can carry on. */
export interface Progress {
  /** Set once its `before_start` hook has begun. From then on, `after_stop` is due even if there is never a spawn. */
  readonly hasBegun?: boolean;
  /** Set once the start has succeeded, for a run with a stop command. From then on, a crash runs that command. */
  readonly hasStarted?: boolean;
  /** Set once the run has been asked to stop, to its deadline. The next supervisor then does not ask it again. */
  readonly stopByMs?: number;
  readonly stopExtensionMs?: number;
  /** Set when its `after_stop` hook begins. */
  readonly end?: RunEnd;
  /** Set when that hook has ended. */
  readonly afterStop?: "succeeded" | "failed";
}

/** The run's settings as they are now. A reload can change them between two events. */
export interface Rules {
  readonly hasStopCommand: boolean;
  readonly stopTarget: Target;
  readonly stopTimeoutMs: number;
  /** Whether it has a `ready` of its own, and so does not count as ready at its spawn. */
  readonly hasReady: boolean;
  /** Whether an exit with 0 means that the child has finished. That is so unless its restart policy is `permanent`. */
  readonly mayFinish: boolean;
  readonly hasBeforeStart: boolean;
  readonly hasAfterStop: boolean;
}

export type Event =
  | { readonly type: "prepared" }
  /** It was spawned, or adopted alive. */
  | { readonly type: "spawned"; readonly awaitsPidFile: boolean }
  | { readonly type: "spawn_failed"; readonly problem: string }
  | { readonly type: "found_dead"; readonly exit: Exit; readonly isOfThisBoot: boolean }
  | { readonly type: "main_found"; readonly isAnotherProcess: boolean }
  /** The pid file names no member of the family yet. `problem` is set if the family has no members left at all. */
  | { readonly type: "main_not_found"; readonly problem?: string }
  | { readonly type: "ready"; readonly ageMs: number }
  | { readonly type: "exited"; readonly exit: Exit }
  /** `askedUntilMs` is the deadline that an earlier supervisor gave it, if one has asked it to stop already. */
  | {
      readonly type: "stop";
      readonly main: "alive" | "gone" | "out_of_reach";
      readonly askedUntilMs?: number;
    }
  /** It has said that it is stopping, so it is given its time to stop, but no signal. */
  | { readonly type: "stopping_itself" }
  /** It asks that it not be killed for this long from now. That counts only while it is stopping. */
  | { readonly type: "extend_stop"; readonly byMs: number }
  | { readonly type: "kill"; readonly skipsCleanup: boolean }
  | { readonly type: "tick" }
  | { readonly type: "command_ended"; readonly problem?: string }
  /** `problem` is the rest of a sentence that begins with the hook's name. */
  | { readonly type: "hook_ended"; readonly problem?: string }
  /** Either the family is gone, or we may signal none of its members. */
  | { readonly type: "family_checked"; readonly isGone: boolean }
  | { readonly type: "cleared"; readonly survivors: readonly ProcessId[]; readonly mainSurvives: boolean };

export type RunEnd =
  | { readonly kind: "exited"; readonly exit: Exit }
  | { readonly kind: "cannot_start"; readonly problem: string }
  /** It was stopped before it had a process. */
  | { readonly kind: "cancelled" };

/**
 * Effects are carried out in order, except that a timer is set at once. If one is still under way when its phase ends,
 * it is aborted and its result is dropped.
 */
export type Effect =
  | { readonly type: "spawn" }
  | { readonly type: "read_pid_file"; readonly afterMs: number }
  | { readonly type: "save"; readonly change: Progress }
  | { readonly type: "set_timer"; readonly atMs: number }
  | { readonly type: "run_stop_command" }
  | { readonly type: "signal"; readonly target: Target }
  | { readonly type: "await_family"; readonly stoppedBy: Target | "command" }
  | { readonly type: "kill_family"; readonly killsMain: boolean }
  /** Tells of a failure at once, when a command has to run before the run can end. */
  | { readonly type: "report_fault"; readonly fault: Fault }
  | { readonly type: "run_hook"; readonly hook: RunHook }
  | { readonly type: "run_cleanup" }
  | { readonly type: "notice"; readonly text: string }
  | { readonly type: "finish"; readonly end: RunEnd; readonly survivors: readonly ProcessId[] };

export interface Transition {
  readonly state: State;
  readonly effects: readonly Effect[];
}

const PID_FILE_POLL_MS = 20;
const UNKNOWN: Exit = { kind: "unknown" };

/** The state of a new run, or of one that an earlier supervisor stored with these fields. */
export function initialState({ hasStarted, stopByMs, stopExtensionMs = 0, end, afterStop }: Progress): State {
  const cleanup = stopByMs !== undefined || end ? "never" : hasStarted ? "on_crash" : "not_yet";
  return {
    phase: { kind: "preparing" },
    cleanup,
    afterStop: afterStop ? "done" : "due",
    stopExtensionMs,
    end,
  };
}

export function needsAfterStop({ afterStop }: State, rules: Rules): boolean {
  return rules.hasAfterStop && afterStop === "due";
}

/**
 * Whether the stop command must be run for a run that has crashed. After a failed start it must not: a start often
 * fails because something is taken, such as a container's name, and the command would then stop someone else's
 * container. A program never gives up by SIGKILL, so that is taken for a crash even in the first moment of a run that
 * has no `ready`.
 */
export function needsCleanup({ exit = UNKNOWN, cleanup }: State, rules: Rules): boolean {
  if (!rules.hasStopCommand || cleanup === "never" || (rules.mayFinish && isSuccess(exit))) return false;
  return cleanup === "on_crash" || (!rules.hasReady && exit.kind === "signal" && exit.signal === "SIGKILL");
}

/** A phase ignores every event that it does not handle, since such an event is late or a duplicate. */
export function advance(before: State, event: Event, rules: Rules, nowMs: number): Transition {
  let state = before;
  if (event.type === "exited") state = { ...state, exit: event.exit };
  if (event.type === "kill" && event.skipsCleanup)
    state = { ...state, cleanup: "never", afterStop: state.afterStop === "done" ? "done" : "skipped" };
  const { phase } = state;
  const stay: Transition = { state, effects: [] };

  switch (phase.kind) {
    case "preparing":
      if (event.type === "prepared" && rules.hasBeforeStart)
        return enter(
          state,
          { kind: "before_start" },
          { type: "save", change: { hasBegun: true } },
          { type: "run_hook", hook: "before_start" },
        );
      if (event.type === "prepared") return enter(state, phase, { type: "spawn" });
      if (event.type === "spawned" && !event.awaitsPidFile) return enter(state, { kind: "spawned" });
      if (event.type === "spawned") return readPidFile(state, 0);
      if (event.type === "spawn_failed")
        return conclude(state, { kind: "cannot_start", problem: event.problem }, [], rules);
      if (event.type === "found_dead" && !event.isOfThisBoot)
        return needsAfterStop(state, rules)
          ? enter({ ...state, cleanup: "never" }, { kind: "leftover" })
          : finish(state, state.end ?? { kind: "exited", exit: UNKNOWN });
      if (event.type === "found_dead") return enter({ ...state, exit: event.exit }, { kind: "leftover" });
      return event.type === "stop" || event.type === "kill" ? finish(state, { kind: "cancelled" }) : stay;

    case "before_start":
      if (event.type === "stop" || event.type === "kill")
        return conclude(state, { kind: "cancelled" }, [], rules);
      if (event.type !== "hook_ended") return stay;
      if (event.problem === undefined) return enter(state, { kind: "preparing" }, { type: "spawn" });
      return conclude(
        state,
        { kind: "cannot_start", problem: `its before_start hook ${event.problem}` },
        [],
        rules,
      );

    case "daemonising":
      if (event.type === "main_found")
        return enter(event.isAnotherProcess ? { ...state, exit: undefined } : state, { kind: "spawned" });
      if (event.type === "main_not_found" && state.exit && event.problem)
        return clear(state, { problem: event.problem });
      if (event.type === "main_not_found") return readPidFile(state, PID_FILE_POLL_MS);
      // The process that was spawned is expected to exit with 0, and to leave the real one running.
      if (event.type === "exited" && isSuccess(event.exit)) return stay;
      return whileUp(state, event, rules, nowMs) ?? stay;

    case "spawned":
      if (event.type !== "ready") return whileUp(state, event, rules, nowMs) ?? stay;
      // With no `ready`, only staying up for a moment shows that it has started.
      return confirmStart(state, nowMs + (rules.hasReady ? 0 : WATCH_MS - event.ageMs), rules, nowMs);

    case "ready":
      if (event.type === "tick") return confirmStart(state, phase.startedAtMs, rules, nowMs);
      return whileUp(state, event, rules, nowMs) ?? stay;

    case "stop_command": {
      if (event.type !== "command_ended") return whileStopping(state, phase, event, rules, nowMs) ?? stay;
      const { untilMs, isOutOfReach } = phase;
      if (event.problem === undefined)
        return after(saveDeadline(state, untilMs, rules), awaitMain(state, untilMs, "command", false));
      const text = `gets the stop signal, because its stop command failed: ${event.problem}`;
      return after([{ type: "notice", text }], stopBySignal(state, untilMs, isOutOfReach, rules));
    }

    case "stopping_main":
      if (event.type === "exited") return awaitMain(state, phase.untilMs, phase.stoppedBy, false);
      return whileStopping(state, phase, event, rules, nowMs) ?? stay;

    case "stopping_family":
      if (event.type !== "family_checked") return whileStopping(state, phase, event, rules, nowMs) ?? stay;
      return event.isGone && state.exit ? afterClearing(state, {}, [], rules) : clear(state, {});

    case "leftover":
      return event.type === "cleared" ? afterClearing(state, {}, event.survivors, rules) : stay;

    case "clearing":
      if (event.type === "cleared" && (state.exit || event.mainSurvives))
        return afterClearing(state, phase.ending, event.survivors, rules);
      if (event.type === "cleared") return enter(state, { ...phase, survivors: event.survivors });
      if (event.type === "exited" && phase.survivors)
        return afterClearing(state, phase.ending, phase.survivors, rules);
      return stay;

    case "cleanup": {
      if (event.type !== "command_ended" && !(event.type === "kill" && event.skipsCleanup)) return stay;
      // The command may have ended what we could not.
      const next =
        phase.survivors.length > 0
          ? clear(state, phase.ending)
          : afterClearing(state, phase.ending, [], rules);
      if (event.type === "kill" || event.problem === undefined) return next;
      const text = `has ended by itself, and its stop command then failed: ${event.problem}`;
      return after([{ type: "notice", text }], next);
    }

    case "after_stop": {
      if (state.afterStop === "skipped") return conclude(state, phase.end, phase.survivors, rules);
      if (event.type !== "hook_ended") return stay;
      const afterStop = event.problem === undefined ? "succeeded" : "failed";
      return after(
        [{ type: "save", change: { afterStop } }],
        finish({ ...state, afterStop: "done" }, phase.end, phase.survivors),
      );
    }

    case "ended":
      return { state: before, effects: [] };
  }
}

function isSuccess(exit: Exit): boolean {
  return exit.kind === "code" && exit.code === 0;
}

function enter(state: State, phase: Phase, ...effects: Effect[]): Transition {
  return { state: { ...state, phase }, effects };
}

function after(first: readonly Effect[], { state, effects }: Transition): Transition {
  return { state, effects: [...first, ...effects] };
}

function readPidFile(state: State, afterMs: number): Transition {
  return enter(state, { kind: "daemonising" }, { type: "read_pid_file", afterMs });
}

/** Records that the start has succeeded, or sets a timer to do so. Only a run with a stop command needs this. */
function confirmStart(state: State, startedAtMs: number, rules: Rules, nowMs: number): Transition {
  const phase: Phase = { kind: "ready", startedAtMs };
  if (!rules.hasStopCommand || state.cleanup !== "not_yet") return enter(state, phase);
  if (nowMs < startedAtMs) return enter(state, phase, { type: "set_timer", atMs: startedAtMs });
  return enter({ ...state, cleanup: "on_crash" }, phase, { type: "save", change: { hasStarted: true } });
}

function whileUp(state: State, event: Event, rules: Rules, nowMs: number): Transition | undefined {
  if (event.type === "exited" || event.type === "kill") return clear(state, {});
  const latestMs = nowMs + rules.stopTimeoutMs + state.stopExtensionMs;
  if (event.type === "stopping_itself")
    return after(
      [{ type: "set_timer", atMs: latestMs }, ...saveDeadline(state, latestMs, rules)],
      awaitMain(state, latestMs, "main", false),
    );
  if (event.type !== "stop") return undefined;
  const untilMs = Math.min(event.askedUntilMs ?? Number.POSITIVE_INFINITY, latestMs);
  const timer: Effect[] = [{ type: "set_timer", atMs: untilMs }];
  const isOutOfReach = event.main === "out_of_reach";
  // An earlier supervisor has already asked it to stop, so we only wait for the rest of its time.
  if (event.askedUntilMs !== undefined)
    return after(
      timer,
      awaitMain(state, untilMs, rules.hasStopCommand ? "command" : rules.stopTarget, isOutOfReach),
    );
  // The pid of a process that is gone must not be handed to a command.
  if (!rules.hasStopCommand || state.exit || event.main === "gone")
    return after(timer, stopBySignal(state, untilMs, isOutOfReach, rules));
  const phase: Phase = { kind: "stop_command", untilMs, isOutOfReach };
  return enter({ ...state, cleanup: "never" }, phase, ...timer, { type: "run_stop_command" });
}

function stopBySignal(state: State, untilMs: number, isOutOfReach: boolean, rules: Rules): Transition {
  return after(
    [{ type: "signal", target: rules.stopTarget }, ...saveDeadline(state, untilMs, rules)],
    awaitMain(state, untilMs, rules.stopTarget, isOutOfReach),
  );
}

/** The next supervisor would take a stored deadline to mean that the stop command has been run. */
function saveDeadline({ cleanup, stopExtensionMs }: State, stopByMs: number, rules: Rules): Effect[] {
  if (rules.hasStopCommand && cleanup !== "never") return [];
  return [{ type: "save", change: { stopByMs, ...(stopExtensionMs > 0 && { stopExtensionMs }) } }];
}

/**
 * Waits for the main process before the rest of the family is signalled, so that a master can let its workers finish.
 * It does not wait for a main process that we could not signal.
 */
function awaitMain(
  state: State,
  untilMs: number,
  stoppedBy: Target | "command",
  isOutOfReach: boolean,
): Transition {
  if (state.exit || (isOutOfReach && stoppedBy !== "command"))
    return enter(state, { kind: "stopping_family", untilMs }, { type: "await_family", stoppedBy });
  return enter(state, { kind: "stopping_main", untilMs, stoppedBy });
}

function whileStopping(
  state: State,
  phase: Extract<Phase, { readonly untilMs: number }>,
  event: Event,
  rules: Rules,
  nowMs: number,
): Transition | undefined {
  if (event.type === "kill") return clear(state, {});
  if (event.type === "extend_stop" && nowMs + event.byMs > phase.untilMs) {
    const untilMs = nowMs + event.byMs;
    const extended = { ...state, stopExtensionMs: state.stopExtensionMs + untilMs - phase.untilMs };
    const save = phase.kind === "stop_command" ? [] : saveDeadline(extended, untilMs, rules);
    return enter(extended, { ...phase, untilMs }, { type: "set_timer", atMs: untilMs }, ...save);
  }
  if (event.type !== "tick" || nowMs < phase.untilMs) return undefined;
  const killedAfterMs = Math.round(rules.stopTimeoutMs + state.stopExtensionMs);
  const text = `is being killed: it has not stopped within ${formatDuration(killedAfterMs)}`;
  return after([{ type: "notice", text }], clear(state, { killedAfterMs }));
}

function clear(state: State, ending: Ending): Transition {
  return enter(state, { kind: "clearing", ending }, { type: "kill_family", killsMain: !state.exit });
}

function afterClearing(
  state: State,
  ending: Ending,
  survivors: readonly ProcessId[],
  rules: Rules,
): Transition {
  const { exit } = state;
  const { problem, ...late } = ending;
  if (needsCleanup(state, rules)) {
    const next = enter(
      { ...state, cleanup: "never" },
      { kind: "cleanup", ending, survivors },
      { type: "run_cleanup" },
    );
    return after(exit ? [{ type: "report_fault", fault: { kind: "exit", exit } }] : [], next);
  }
  const end: RunEnd =
    problem === undefined
      ? { kind: "exited", exit: { ...(exit ?? UNKNOWN), ...late } }
      : { kind: "cannot_start", problem };
  return conclude(state, state.end ?? end, survivors, rules);
}

/** Ends a run that has no process left to wait for, after its `after_stop` hook if it has one. */
function conclude(state: State, end: RunEnd, survivors: readonly ProcessId[], rules: Rules): Transition {
  if (rules.hasAfterStop && state.afterStop === "skipped") {
    const text = "goes without its after_stop hook, because everything is being killed";
    return after([{ type: "notice", text }], finish(state, end, survivors));
  }
  if (!needsAfterStop(state, rules)) return finish(state, end, survivors);
  const fault = faultOf(end);
  return enter(
    state,
    { kind: "after_stop", end, survivors },
    { type: "save", change: { end } },
    ...(fault ? [{ type: "report_fault", fault } as const] : []),
    { type: "run_hook", hook: "after_stop" },
  );
}

export function faultOf(end: RunEnd): Fault | undefined {
  if (end.kind === "exited") return { kind: "exit", exit: end.exit };
  return end.kind === "cannot_start" ? end : undefined;
}

function finish(state: State, end: RunEnd, survivors: readonly ProcessId[] = []): Transition {
  return enter(state, { kind: "ended" }, { type: "finish", end, survivors });
}
