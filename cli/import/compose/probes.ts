import { type Entry, seconds } from "../draft.ts";
import type { Settings } from "../settings.ts";
import type { Command } from "../shell.ts";

const READY_TIMEOUT_S = 60;

const PERIOD_S = 10;
const TIMEOUT_S = 1;
const FAILURES = 3;

interface Probe {
  readonly ready: Entry;
  readonly health: Entry;
  readonly delay: string | undefined;
}

function targetOf(probe: Settings, run: (line: string) => Command): Entry | undefined {
  const exec = probe.section("exec");
  const line = exec.template("command");
  exec.unsupported(
    "working_dir",
    "a probe runs in its child's folder; begin its command with cd for another",
  );
  if (line !== undefined) return { command: run(line.trim()) };
  const http = probe.section("http_get");
  if (http.keys().length === 0) return undefined;
  http.unsupported("headers", "an http probe sends none; use a command such as curl");
  http.unsupported("status_code", "any status below 400 passes");
  probe.note("http_get passes on any status below 400, and not only on 200. It follows no redirect");
  const [port, path = "/"] = [http.template("port"), http.template("path")];
  const origin = `${http.template("scheme")?.toLowerCase() ?? "http"}://${http.template("host") ?? "127.0.0.1"}`;
  return { http: `${origin}${port ? `:${port}` : ""}${path.startsWith("/") ? "" : "/"}${path}` };
}

function probeOf(process: Settings, key: string, run: (line: string) => Command): Probe | undefined {
  const probe = process.section(key);
  const target = targetOf(probe, run);
  if (!target) {
    if (probe.keys().length > 0) process.note(`${key} is left out, since it has neither exec nor http_get`);
    return undefined;
  }
  probe.unsupported("success_threshold", "one success is enough");
  const periodS = probe.number("period_seconds") || PERIOD_S;
  const timeoutS = probe.number("timeout_seconds") || TIMEOUT_S;
  const failures = probe.number("failure_threshold") || FAILURES;
  const delayS = probe.number("initial_delay_seconds") ?? 0;
  const delay = seconds(delayS || undefined);
  return {
    // It gives up on a process that never answers when the last of its tries has failed.
    ready: { ...target, delay, timeout: seconds(delayS + periodS * (failures - 1) + timeoutS) },
    health: { ...target, interval: seconds(periodS), timeout: seconds(timeoutS), failures },
    delay,
  };
}

/**
 * `ready` and `health`. In process-compose a readiness probe goes on after it has passed, and stops a process that fails
 * it. A liveness probe only tells when a daemon has died.
 */
export function probesOf(
  process: Settings,
  run: (line: string) => Command,
  isDaemon: boolean,
): { ready?: Entry; health?: Entry } {
  const readiness = probeOf(process, "readiness_probe", run);
  if (!isDaemon)
    process.unsupported(
      "liveness_probe",
      "without is_daemon, process-compose only logged its failures. As `health`, it would restart the child",
    );
  const liveness = isDaemon ? probeOf(process, "liveness_probe", run) : undefined;
  const health = liveness ? { ...liveness.health, delay: liveness.delay } : readiness?.health;
  if (readiness) {
    process.unsupported("ready_log_line", "the readiness_probe says when it is ready");
    process.note("until it first passes, readiness_probe is tried more often than period_seconds");
    if (liveness)
      process.note("readiness_probe is tried until it passes, and from then on only liveness_probe is");
    return { ready: readiness.ready, health };
  }
  const line = process.text("ready_log_line");
  if (line === undefined) return { health };
  process.note(`ready_log_line must now come within ${READY_TIMEOUT_S}s; set ready.timeout to allow more`);
  return { ready: { log: line.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") }, health };
}
