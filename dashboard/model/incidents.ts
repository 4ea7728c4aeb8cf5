import { type Incident, IncidentKind, ResolvedBy } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { msOf } from "./format.ts";
import { outputLink, tasksLink } from "./route.ts";
import { nameOf } from "./tree.ts";

export interface Link {
  readonly label: string;
  readonly href: string;
}

interface Wording {
  readonly label: string;
  /** What its `count` counts, if that can be more than one. */
  readonly counts?: string;
  /** Where to look next: at a pool's tasks in this state, or at the output. */
  readonly look?: "dead" | "queued" | "output";
}

const KINDS: Record<IncidentKind, Wording> = {
  [IncidentKind.UNSPECIFIED]: { label: "unknown", counts: "Count" },
  [IncidentKind.PARKED]: { label: "parked", counts: "Times parked", look: "output" },
  [IncidentKind.SETUP_FAILED]: { label: "set-up failed", counts: "Failures", look: "output" },
  [IncidentKind.ESCALATED]: { label: "escalated", counts: "Times it gave up", look: "output" },
  [IncidentKind.FLAPPING]: { label: "flapping", counts: "Failures", look: "output" },
  [IncidentKind.DEAD_TASK]: { label: "dead tasks", counts: "Dead tasks", look: "dead" },
  [IncidentKind.JOB_FAILED]: { label: "job failed", counts: "Failed runs", look: "output" },
  [IncidentKind.JOB_OVERDUE]: { label: "job overdue", counts: "Due times overdue", look: "output" },
  [IncidentKind.LIMIT_BREACHED]: { label: "over limit", counts: "Breaches", look: "output" },
  [IncidentKind.SPEND_LIMIT]: { label: "spending limit", look: "output" },
  [IncidentKind.SPEND_WARNING]: { label: "near spending limit", look: "output" },
  [IncidentKind.COMPONENT_FAILED]: { label: "component failed", counts: "Count", look: "output" },
  [IncidentKind.UNDECLARED_SENDER]: { label: "undeclared sender" },
  [IncidentKind.NO_OWNER]: { label: "no owner" },
  [IncidentKind.POOL_FAILING]: { label: "pool failing", look: "output" },
  [IncidentKind.STRANDED_TASKS]: { label: "stranded tasks", counts: "Stranded tasks", look: "queued" },
  [IncidentKind.TASKS_LOST]: { label: "tasks lost", look: "queued" },
  [IncidentKind.JOB_HUNG]: { label: "job hung", counts: "Due times skipped", look: "output" },
  [IncidentKind.JOB_MISSED]: { label: "job missed", counts: "Times missed" },
  [IncidentKind.JOB_UNKNOWN]: { label: "job outcome unknown", counts: "Unknown outcomes", look: "output" },
  [IncidentKind.BLOCKED]: { label: "blocked", look: "output" },
  [IncidentKind.DISK_FULL]: { label: "disk full" },
  [IncidentKind.STATE_LOST]: { label: "state lost", counts: "Losses" },
  [IncidentKind.HEARTBEATS_OVERDUE]: { label: "heartbeats overdue" },
  [IncidentKind.SERVICE_DOWN]: { label: "service down", look: "output" },
  [IncidentKind.FAILED]: { label: "failed", counts: "Failures", look: "output" },
  [IncidentKind.REPLACEMENT_FAILED]: { label: "replacement failed", look: "output" },
  [IncidentKind.ROLL_HALTED]: { label: "roll halted", look: "output" },
  [IncidentKind.LONG_REST]: { label: "long rest", look: "output" },
  [IncidentKind.STALLING]: { label: "stalling", look: "output" },
  [IncidentKind.RESTART_LOOP]: { label: "restart loop", look: "output" },
  [IncidentKind.NOT_ACCEPTING]: { label: "not accepting", look: "output" },
  [IncidentKind.DELIVERY_LOST]: { label: "delivery lost" },
};

const ENDINGS: Record<ResolvedBy, string> = {
  [ResolvedBy.UNSPECIFIED]: "resolved",
  [ResolvedBy.RECOVERY]: "recovered",
  [ResolvedBy.PERSON]: "resolved by a person",
};

export function wordingOf({ kind }: Incident): Wording {
  return KINDS[kind] ?? KINDS[IncidentKind.UNSPECIFIED];
}

export function endingOf({ resolvedBy }: Incident): string {
  return ENDINGS[resolvedBy] ?? ENDINGS[ResolvedBy.UNSPECIFIED];
}

export function linkOfIncident(incident: Incident): Link | undefined {
  const { path, openTime } = incident;
  const { look } = wordingOf(incident);
  if (look === "output") return { label: "Output then", href: outputLink(path, msOf(openTime)) };
  return look && { label: "Tasks", href: tasksLink(nameOf(path), { state: look }) };
}
