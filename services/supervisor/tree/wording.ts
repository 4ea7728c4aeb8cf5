// Puts causes into words. One place, so that `why`, `status` and the journal always agree.
import { formatDuration } from "../../../lib/config/units.ts";
import { describeExit } from "../../../lib/os/exit.ts";
import { listed } from "../../../lib/wording.ts";
import { type Cause, type Exit, type Failure, type Fault, type Note, ROOT } from "./model.ts";

/** One link in a chain of causes. */
export interface ChainEntry {
  readonly path: string;
  readonly run: number;
  readonly wallMs: number;
  readonly text: string;
  readonly kind?: CauseKind;
  readonly exit?: Exit;
}

export type CauseKind =
  | Fault["kind"]
  | Exclude<Cause["kind"], "outside" | "failure">
  | "command"
  | NonNullable<Extract<Cause, { kind: "outside" }>["as"]>;

export function kindOf(cause: Cause): CauseKind {
  if (cause.kind === "failure") return cause.failure.fault.kind;
  return cause.kind === "outside" ? (cause.as ?? "command") : cause.kind;
}

/** How the run ended, if that is the fault. */
export function exitIn(fault: Fault): Exit | undefined {
  if (fault.kind === "clean_exit") return { kind: "code", code: 0 };
  return fault.kind === "exit" ? fault.exit : undefined;
}

export function nameOf(path: string): string {
  return path === ROOT ? "the root supervisor" : path;
}

/** As `describeExit`, but a kill for not stopping in time is told as one. */
export function describeEnd(exit: Exit): string {
  if (exit.killedAfterMs === undefined) return describeExit(exit);
  const late = `had not stopped within its timeout of ${formatDuration(exit.killedAfterMs)}`;
  return exit.kind === "signal" && exit.signal === "SIGKILL"
    ? `${describeExit(exit)}, as it ${late}`
    : `${describeExit(exit)}, and its family was killed, as it ${late}`;
}

/** Follows the child's name: "was killed by SIGSEGV". */
export function describeFault(fault: Fault): string {
  switch (fault.kind) {
    case "exit":
      return `${describeEnd(fault.exit)}${fault.exit.hint ? ` (${fault.exit.hint})` : ""}`;
    case "clean_exit":
      return "exited with code 0";
    case "cannot_start":
      return `could not start: ${fault.problem}`;
    case "not_ready":
      return `was not ready within its readiness timeout of ${formatDuration(fault.timeoutMs)}`;
    case "unhealthy":
      return `failed its health check (${fault.problem})`;
    case "silent":
      return `sent no heartbeat for ${formatDuration(fault.timeoutMs)}`;
    case "stalled":
      return `stalled, with no progress for ${formatDuration(fault.timeoutMs)} (${fault.lacking})`;
    case "limit":
      return fault.problem;
    case "gave_up":
      return `gave up (${fault.why})`;
  }
}

function at(wallMs: number): string {
  return `at ${new Date(wallMs).toISOString()}`;
}

function describeFailure(subject: string, { fault, wallMs }: Failure): string {
  const own = `${subject} ${describeFault(fault)}`;
  if (fault.kind === "gave_up")
    return `${own} after ${describeFailure(nameOf(fault.because.path), fault.because)}`;
  return fault.kind === "cannot_start" ? own : `${own} ${at(wallMs)}`;
}

/** Follows "because". `subject` stands for the node whose cause it is. */
export function describeCause(cause: Cause, subject = "it"): string {
  switch (cause.kind) {
    case "outside":
      return `${cause.what} ${at(cause.wallMs)}`;
    case "failure":
      return describeFailure(subject, cause.failure);
    case "trial":
      return `${subject} was due a trial, having been parked after ${describeFailure("it", cause.failure)}`;
    case "sibling": {
      const whose = subject === "it" ? "its" : `${subject}'s`;
      return `${describeFailure(`${whose} sibling ${cause.failure.path}`, cause.failure)} (${cause.strategy})`;
    }
    case "ancestor":
      return describeCause(
        cause.because,
        cause.path === ROOT ? nameOf(ROOT) : `its supervisor ${cause.path}`,
      );
  }
}

function failureChain({ path, run, wallMs, fault }: Failure): ChainEntry[] {
  const link = {
    path,
    run,
    wallMs,
    text: `${nameOf(path)} ${describeFault(fault)}`,
    kind: fault.kind,
    exit: exitIn(fault),
  };
  return fault.kind === "gave_up" ? [link, ...failureChain(fault.because)] : [link];
}

/** From the nearest cause to the first. */
export function chainOf(cause: Cause): ChainEntry[] {
  if (cause.kind === "outside")
    return [{ path: "", run: 0, wallMs: cause.wallMs, text: cause.what, kind: kindOf(cause) }];
  return cause.kind === "ancestor" ? chainOf(cause.because) : failureChain(cause.failure);
}

/** Leaves out the time of a command, since the journal entry's own time is nearly the same. */
function because(cause: Cause): string {
  return cause.kind === "outside" ? cause.what : describeCause(cause);
}

/** A journal entry's message. It follows the child's name. */
export function describeNote(note: Note): string {
  const stays = "stays" in note && note.stays;
  if (!stays) return describeOwnRun(note);
  const which = stays < note.run ? "which it was to replace" : "which has replaced it";
  return `${describeOwnRun(note)}; run ${stays}, ${which}, goes on running`;
}

function describeOwnRun(note: Note): string {
  switch (note.kind) {
    case "started":
      return `${note.again ? "restarted" : "started"}${note.replaces ? ` beside run ${note.replaces}` : ""} because ${because(note.cause)}`;
    case "ready":
      return note.replaces ? `is ready, and takes over from run ${note.replaces}` : "is ready";
    case "recovered":
      return "stayed up through its trial, and has a fresh budget";
    case "stopping":
      return `is being stopped because ${because(note.cause)}`;
    case "stopped":
      return `was stopped because ${because(note.cause)}${note.exit ? `; it ${describeEnd(note.exit)}` : ""}`;
    case "exited":
      return describeEnd(note.exit);
    case "failed": {
      const { fault } = note.failure;
      if (fault.kind === "gave_up") return describeFailure("", note.failure).trimStart();
      if (fault.kind === "limit") return fault.problem + (note.exit ? `; it ${describeEnd(note.exit)}` : "");
      const stopped =
        note.exit && fault.kind !== "exit" ? `, so it was stopped and ${describeEnd(note.exit)}` : "";
      return describeFault(fault) + stopped;
    }
    case "backoff":
      return `restarts ${note.delayMs > 0 ? `in ${formatDuration(note.delayMs)}` : "at once"}: ${note.reason}`;
    case "parked":
      return `is parked: ${note.reason}; ${describeTrial(note.trialAfterMs)}`;
    case "notice":
      return note.text;
  }
}

export function describeTrial(afterMs: number | null): string {
  return afterMs === null
    ? "only `heartwood start` starts it again"
    : `it gets a trial in ${formatDuration(Math.max(afterMs, 0))}`;
}

const NAMED_PIDS = 10;

/** Such as "pid 12" or "pids 12, 13". */
export function describePids(pids: readonly number[]): string {
  return `${pids.length === 1 ? "pid" : "pids"} ${listed(pids.map(String), NAMED_PIDS)}`;
}
