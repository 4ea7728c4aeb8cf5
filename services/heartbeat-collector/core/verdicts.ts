// Joins what the supervisor sees of each process with what has been heard from it.
import type { Component, RunComponents } from "./components.ts";
import type { HeartbeatStatus, Level as LiveLevel } from "./judge.ts";

export const CLASSES = ["ongoing", "scheduled", "triggered", "embedded"] as const;
export const STATUSES = ["ok", "idle", "warning", "failing"] as const;

export type ProcessClass = (typeof CLASSES)[number];
export type Status = (typeof STATUSES)[number];
/** The judge never gives the last level, since by then there is no run to watch. */
export type Level = LiveLevel | "fatal";

export interface ProcessVerdict {
  /** For a component, its parent's. */
  readonly path: string;
  readonly processClass: ProcessClass;
  readonly status: Status;
  readonly reason: string;
  readonly level: Level;
  readonly owner: string;
  readonly component?: Component;
}

/** A process or a job as the supervisor sees it. */
export interface Member extends ProcessVerdict {
  /** Its live run, or else its last. */
  readonly run: number;
  /** Its second run during a replacement. */
  readonly otherRun?: number;
  readonly live: boolean;
  readonly declaresHeartbeats: boolean;
  /** It is not meant to run again. */
  readonly retired: boolean;
}

export function isProblem({ status }: { readonly status: Status }): boolean {
  return status === "warning" || status === "failing";
}

function ownVerdict(member: Member, heartbeats: HeartbeatStatus | undefined): ProcessVerdict {
  if (!heartbeats || member.status === "failing") return member;
  const { level, unwell, overdue } = heartbeats;
  if (level === "critical") return { ...member, level, status: "failing", reason: "silent past its timeout" };
  if (overdue)
    return { ...member, level, status: "warning", reason: "Heartwood cannot tell whether it hangs" };
  if (level !== "warning" || member.status !== "ok") return { ...member, level };
  const reason = unwell ? "it reports itself degraded or critical" : "its heartbeat is late";
  return { ...member, level, status: "warning", reason };
}

function componentVerdict(parent: ProcessVerdict, isCurrent: boolean, component: Component): ProcessVerdict {
  const verdict = (status: Status, reason: string): ProcessVerdict => {
    const { path, owner } = parent;
    return { path, processClass: "embedded", status, reason, level: "none", owner, component };
  };
  if (parent.status === "failing") return verdict("failing", "its parent has failed");
  if (!isCurrent) return verdict("idle", "its parent is not running, or has yet to report it");
  if (component.healthy) return verdict("ok", "healthy");
  return verdict(component.lasting ? "failing" : "warning", component.lastError || "unhealthy");
}

/** The member's own verdict, and then its components'. `heartbeats` is its run's, if that is watched. */
export function verdictsOn(
  member: Member,
  heartbeats: HeartbeatStatus | undefined,
  inside?: RunComponents,
): ProcessVerdict[] {
  const own = ownVerdict(member, heartbeats);
  const isCurrent = member.live && inside !== undefined && inside.run >= member.run;
  return [own, ...(inside?.components ?? []).map((each) => componentVerdict(own, isCurrent, each))];
}

/** Returns what gives the number of verdicts of a class and a status. */
export function tallyOf(verdicts: readonly ProcessVerdict[]): (of: ProcessClass, status: Status) => number {
  const counts = new Map<string, number>();
  for (const { processClass, status } of verdicts)
    counts.set(processClass + status, (counts.get(processClass + status) ?? 0) + 1);
  return (processClass, status) => counts.get(processClass + status) ?? 0;
}
