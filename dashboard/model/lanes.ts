// Turns the journal into the timeline's lanes.
import {
  CauseKind,
  ChildState,
  type Event,
  EventKind,
  JobOutcome,
  Role,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { groupBy } from "../../lib/group-by.ts";
import { msOf } from "./format.ts";
import type { Tone } from "./status.ts";
import type { Tree } from "./tree.ts";

export interface Segment {
  readonly tone: Tone;
  readonly fromMs: number;
  readonly toMs: number;
}

export interface Lane {
  readonly path: string;
  /** Within the window, oldest first. */
  readonly segments: readonly Segment[];
  readonly failures: readonly Event[];
  readonly restarts: readonly Event[];
}

/** What a child is doing from each kind of event until the next. */
const TONE_AFTER: Partial<Record<EventKind, Tone>> = {
  [EventKind.STARTED]: "busy",
  [EventKind.READY]: "good",
  [EventKind.STOPPING]: "busy",
  [EventKind.STOPPED]: "idle",
  [EventKind.EXITED]: "idle",
  // One that is to be restarted goes on to back off. A temporary child, such as a job's run, does not.
  [EventKind.FAILED]: "idle",
  [EventKind.BACKOFF]: "warn",
  [EventKind.PARKED]: "bad",
  [EventKind.RECOVERED]: "good",
};

const TONE_IN: Partial<Record<ChildState, Tone>> = {
  [ChildState.STARTING]: "busy",
  [ChildState.RUNNING]: "good",
  [ChildState.STOPPING]: "busy",
  [ChildState.BACKOFF]: "warn",
};

export function isFailure({ kind, jobOutcome }: Event): boolean {
  return (
    kind === EventKind.FAILED ||
    [JobOutcome.FAILED, JobOutcome.TIMED_OUT, JobOutcome.OVERDUE].includes(jobOutcome)
  );
}

/** A child that works in rounds, and exits with 0 after each, has not been restarted in this sense. */
export function isRestart({ restart, cause }: Event): boolean {
  return restart && cause !== CauseKind.CLEAN_EXIT && cause !== CauseKind.REST;
}

/** A supervisor has no event for being ready. */
function toneAfter({ kind, role, state, otherRun }: Event): Tone | undefined {
  if (otherRun) return undefined;
  if (state === ChildState.STOPPED || state === ChildState.RESTING) return "idle";
  return kind === EventKind.STARTED && role === Role.SUPERVISOR ? "good" : TONE_AFTER[kind];
}

/** The last segment leads up to the present, which the tree knows better than the journal does. */
function lastTone(tone: Tone, state: ChildState | undefined): Tone {
  return state === ChildState.FAILED ? tone : (TONE_IN[state ?? ChildState.STOPPED] ?? "idle");
}

function laneOf(tree: Tree, path: string, events: readonly Event[], fromMs: number, toMs: number): Lane {
  const changes = events.filter(toneAfter);
  const segments = changes.flatMap((event, index) => {
    const [tone = "idle", next] = [toneAfter(event), changes[index + 1]];
    const segment = {
      tone: next ? tone : lastTone(tone, tree.get(path)?.child.state),
      fromMs: Math.max(msOf(event.time), fromMs),
      toMs: next ? Math.min(msOf(next.time), toMs) : toMs,
    };
    return segment.toMs > segment.fromMs ? [segment] : [];
  });
  const inside = events.filter(({ time }) => msOf(time) >= fromMs);
  return { path, segments, failures: inside.filter(isFailure), restarts: inside.filter(isRestart) };
}

/** A lane for each child that failed, restarted or was parked in the window, the most troubled first. */
export function lanesOf(tree: Tree, events: readonly Event[], fromMs: number, toMs: number): Lane[] {
  // A job's runs share its lane.
  const byPath = groupBy(events, ({ role, path }) =>
    role === Role.JOB_RUN ? path.slice(0, path.lastIndexOf("/")) : path,
  );
  byPath.delete("");
  return [...byPath]
    .map(([path, own]) => laneOf(tree, path, own, fromMs, toMs))
    .filter(
      (lane) =>
        lane.restarts.length + lane.failures.length > 0 || lane.segments.some(({ tone }) => tone === "bad"),
    )
    .sort(
      (a, b) =>
        b.failures.length - a.failures.length ||
        b.restarts.length - a.restarts.length ||
        (a.path < b.path ? -1 : 1),
    );
}
