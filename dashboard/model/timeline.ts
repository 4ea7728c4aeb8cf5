// The timeline's list: events, incidents and dead tasks in one order, with what is routine folded away.
import type { Task } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import type { Incident } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import {
  CauseKind,
  ChildState,
  type Event,
  EventKind,
  JobOutcome,
  Role,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { wordsOf } from "../../lib/wording.ts";
import { msOf } from "./format.ts";
import { endingOf, type Link, linkOfIncident, wordingOf } from "./incidents.ts";
import { isFailure, isRestart } from "./lanes.ts";
import { outputLink, tasksLink } from "./route.ts";
import type { Status, Tone } from "./status.ts";

export interface Entry extends Status {
  readonly key: string;
  readonly wallMs: number;
  readonly path: string;
  readonly text: string;
  readonly isRoutine?: boolean;
  readonly link?: () => Link | undefined;
}

/** Entries that came one after another, and are all routine or all say the same of different children. Newest first. */
export type Item = readonly [Entry, ...Entry[]];

const TONES: Partial<Record<EventKind, Tone>> = {
  [EventKind.PARKED]: "bad",
  [EventKind.LIMIT]: "warn",
  [EventKind.RECOVERED]: "good",
};

/** These come and go all day, as they are meant to. */
const SHORT_LIVED = [Role.JOB_RUN, Role.WORKER, Role.ON_DEMAND];

function wasKilled({ exit, killedByPoolManager }: Event): boolean {
  return exit?.killedAfter !== undefined || killedByPoolManager;
}

function isRoutine(event: Event): boolean {
  const { kind, role, cause, jobOutcome } = event;
  if (isFailure(event) || wasKilled(event)) return false;
  switch (kind) {
    case EventKind.STARTED:
      return (
        role !== Role.SUPERVISOR_SERVICE &&
        (!isRestart(event) || (SHORT_LIVED.includes(role) && cause === CauseKind.COMMAND))
      );
    case EventKind.STOPPED:
      return SHORT_LIVED.includes(role) || role === Role.SERVICE || cause === CauseKind.SIBLING;
    case EventKind.EXITED:
      return SHORT_LIVED.includes(role) || role === Role.SETUP_STEP || cause === CauseKind.CLEAN_EXIT;
    default:
      return jobOutcome === JobOutcome.SUCCEEDED || jobOutcome === JobOutcome.SKIPPED;
  }
}

export function statusOfEvent(event: Event): Status {
  const { kind, jobOutcome } = event;
  const tone = isFailure(event) ? "bad" : (TONES[kind] ?? "idle");
  if (jobOutcome !== JobOutcome.UNSPECIFIED) return { label: wordsOf(JobOutcome, jobOutcome), tone };
  if (event.state !== ChildState.UNSPECIFIED) return { label: wordsOf(ChildState, event.state), tone };
  if (wasKilled(event) && !isFailure(event)) return { label: "killed", tone: "warn" };
  return isRestart(event) ? { label: "restarted", tone: "busy" } : { label: wordsOf(EventKind, kind), tone };
}

/** Each of these is implied by the event beside it. */
const IMPLIED = [EventKind.READY, EventKind.STOPPING, EventKind.BACKOFF];

export function entriesOfEvents(events: readonly Event[]): Entry[] {
  return events
    .filter(({ kind }) => !IMPLIED.includes(kind))
    .map((event) => {
      const { revision, path, message, run } = event;
      const wallMs = msOf(event.time);
      const hasOutput = run > 0 || isFailure(event);
      return {
        ...statusOfEvent(event),
        key: String(revision),
        wallMs,
        path,
        text: message,
        isRoutine: isRoutine(event),
        link: () => (hasOutput ? { label: "Output then", href: outputLink(path, wallMs) } : undefined),
      };
    });
}

export function entriesOfIncident(incident: Incident): Entry[] {
  const { id, path, cause, resolution, openTime, resolveTime } = incident;
  const { label } = wordingOf(incident);
  const opened: Entry = {
    key: `${id} opened`,
    wallMs: msOf(openTime),
    path,
    label: "incident",
    tone: "bad",
    text: `(${label}) ${cause}`,
    link: () => linkOfIncident(incident),
  };
  if (!resolveTime) return [opened];
  const text = `(${label}) ${endingOf(incident)}: ${resolution}`;
  return [opened, { key: id, wallMs: msOf(resolveTime), path, label: "resolved", tone: "good", text }];
}

export function entryOfDeadTask({ id, pool, name, error, endTime }: Task): Entry {
  return {
    key: id,
    wallMs: msOf(endTime),
    path: `pools/${pool}`,
    label: "dead task",
    tone: "bad",
    text: `${name}: ${error?.message ?? "no error was recorded"}`,
    link: () => ({ label: "Task", href: tasksLink(pool, { state: "dead", task: id }) }),
  };
}

function belongsWith(entry: Entry, first: Entry): boolean {
  if (entry.isRoutine || first.isRoutine) return entry.isRoutine === first.isRoutine;
  return entry.path !== first.path && entry.label === first.label && entry.text === first.text;
}

/** What happened since `fromMs` and holds each of the filter's words, newest first. */
export function timelineOf(entries: readonly Entry[], fromMs: number, filter: string): Item[] {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = ({ path, label, text }: Entry): boolean =>
    words.every((word) => `${path} ${label} ${text}`.toLowerCase().includes(word));
  const wanted = entries.filter((entry) => entry.wallMs >= fromMs && matches(entry));
  const items: [Entry, ...Entry[]][] = [];
  for (const entry of wanted.sort((a, b) => a.wallMs - b.wallMs).reverse()) {
    const last = items.at(-1);
    if (last && belongsWith(entry, last[0])) last.push(entry);
    else items.push([entry]);
  }
  return items;
}
