// What moves the deadline by which a run must be ready.
import type { RunEvent, StartingRun } from "./model.ts";

/** The run after the event. `timeoutMs` is its readiness timeout. */
export function retimed<Run extends StartingRun>(
  run: Run,
  event: Extract<RunEvent, { type: "preparing" | "prepared" | "extended" }> | { readonly type: "recovered" },
  timeoutMs: number | null,
  nowMs: number,
): Run {
  const { deadlineMs, extensionMs = 0 } = run;
  const freshMs = timeoutMs === null ? null : nowMs + timeoutMs;
  // A hook has a timeout of its own, so the run's time is counted from the hook's end.
  if (event.type === "preparing") return { ...run, isPreparing: true, deadlineMs: null };
  // Only a run that was spawned is adopted, though the last supervisor may not have stored the hook's end.
  if (event.type === "prepared" || (event.type === "recovered" && run.isPreparing))
    return { ...run, isPreparing: undefined, deadlineMs: freshMs, startedAtMs: nowMs };
  if (event.type !== "extended")
    return freshMs === null
      ? run
      : { ...run, deadlineMs: Math.max(freshMs, extensionMs ? (deadlineMs ?? 0) : 0) };
  const addedMs = nowMs + event.byMs - (deadlineMs ?? Number.POSITIVE_INFINITY);
  return addedMs > 0 ? { ...run, deadlineMs: nowMs + event.byMs, extensionMs: extensionMs + addedMs } : run;
}

/** How long a run whose deadline has come was given. */
export function allowedMsOf(
  { deadlineMs, startedAtMs, extensionMs = 0 }: StartingRun,
  timeoutMs: number | null,
): number {
  return Math.round(timeoutMs === null ? (deadlineMs ?? startedAtMs) - startedAtMs : timeoutMs + extensionMs);
}
