import type { HeartbeatConfig, ProgramConfig } from "../../../../../lib/config/types.ts";
import type { Notified } from "./message.ts";

/** The heartbeats that a run owes. WATCHDOG_USEC in a message replaces the config's timeout. */
export function heartbeatOf(
  { ready, heartbeat }: Pick<ProgramConfig, "ready" | "heartbeat">,
  { watchdogMs }: Notified = {},
): HeartbeatConfig | null {
  if (ready.kind !== "notify") return heartbeat;
  const timeoutMs = watchdogMs ?? heartbeat?.timeoutMs;
  if (!timeoutMs) return null;
  // By systemd's advice a program sends one every half of the timeout, whatever our interval is. That is not late.
  const intervalMs = Math.max(watchdogMs ? 0 : (heartbeat?.intervalMs ?? 0), Math.ceil((timeoutMs * 2) / 3));
  return { timeoutMs, intervalMs };
}
