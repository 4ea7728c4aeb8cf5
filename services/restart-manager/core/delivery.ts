// Decides which sinks get an incident, and how long to wait before a failed delivery is tried again.
import { isRoutedTo, type Sink } from "../../../lib/incidents/sink.ts";
import type { Subject } from "./incidents.ts";
import type { Kind } from "./kinds.ts";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 60_000;
const JITTER = 0.2;
const CAUSED_BY_TASKS: readonly Kind[] = ["dead_task", "limit_breached", "spend_limit", "spend_warning"];

/**
 * When a pool is itself a sink, the incidents that its tasks cause go to no pool. The task that delivered such an
 * incident could cause another, and the pools would make work for themselves without end.
 */
export function couldLoop(sink: Sink, { path, kind }: Subject, all: readonly Sink[]): boolean {
  return (
    sink.kind === "pool" &&
    CAUSED_BY_TASKS.includes(kind) &&
    all.some((other) => other.kind === "pool" && path === `pools/${other.pool}`)
  );
}

export function isRecipient(
  sink: Sink,
  incident: Subject & { readonly owner: string },
  all: readonly Sink[],
): boolean {
  return isRoutedTo(sink, incident, all) && !couldLoop(sink, incident, all);
}

/** The wait after this many failures in a row. `random` is from 0 to 1. */
export function retryDelayMs(failures: number, random: number): number {
  return Math.round(Math.min(FIRST_RETRY_MS * 2 ** (failures - 1), LONGEST_RETRY_MS) * (1 - JITTER * random));
}
