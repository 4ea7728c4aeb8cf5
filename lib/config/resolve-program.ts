import { fieldsOf, type Input } from "./key.ts";
import {
  healthKeys,
  heartbeatKeys,
  type ProgramInput,
  type probeKeys,
  programKeys,
  readyKeys,
} from "./keys/child.ts";
import { resolveResourceControls } from "./limits.ts";
import { checkReplace } from "./replace.ts";
import {
  refuserOf,
  resolveEnvironment,
  resolveLogs,
  resolveStop,
  type Scope,
  within,
} from "./resolve-common.ts";
import { resolveGuardrails } from "./resolve-guardrails.ts";
import { resolveHooks } from "./resolve-hooks.ts";
import type { HealthConfig, HeartbeatConfig, Probe, ProgramConfig, Readiness } from "./types.ts";

const READY_TIMEOUT_MS = readyKeys.timeout.defaultValue;
const PROBE_KINDS = ["tcp", "http", "grpc", "command"] as const;
const READY_KINDS = [...PROBE_KINDS, "log", "after", "exit", "heartbeat", "notify"] as const;

function needOne(
  scope: Scope,
  key: string,
  input: object,
  kinds: readonly string[],
  ...alsoAbsent: string[]
): void {
  const [first, second] = kinds.filter((kind) => (Reflect.get(input, kind) ?? false) !== false);
  const absent = [...kinds.map((kind) => [key, kind]), ...alsoAbsent];
  if (!first) scope.report(key, `needs one of ${kinds.join(", ")}`, ...absent);
  else if (second) scope.report([key, second], `cannot go with ${first}; choose one`);
}

function probeOf(input: Input<typeof probeKeys>): Probe | undefined {
  for (const kind of ["tcp", "http", "grpc"] as const) {
    const target = input[kind];
    if (target !== undefined) return { kind, target };
  }
  return input.command === undefined ? undefined : { kind: "command", command: input.command };
}

function resolveReady(program: Scope, { ready, pid_file, listen }: ProgramInput): Readiness {
  const scope = within(program, "ready");
  if (!ready && listen?.length) return { kind: "listen", timeoutMs: READY_TIMEOUT_MS };
  if (!ready) return { kind: "spawn", timeoutMs: pid_file ? READY_TIMEOUT_MS : null };
  const timeoutMs = ready.timeout ?? READY_TIMEOUT_MS;
  const probe = probeOf(ready);
  if (!probe)
    refuserOf(scope, ready)(
      ["interval", "delay"],
      `applies only to ${PROBE_KINDS.join(", ")}`,
      ...PROBE_KINDS,
    );
  // A pid file or a held socket is itself a sign of readiness, so a timeout alone has a meaning.
  if ((pid_file || listen?.length) && READY_KINDS.every((kind) => ready[kind] === undefined))
    return { kind: listen?.length ? "listen" : "spawn", timeoutMs };
  needOne(program, "ready", ready, READY_KINDS, "pid_file", "listen");
  if (probe) {
    const { delay = 0, timeout = delay + READY_TIMEOUT_MS } = ready;
    if (timeout <= delay) scope.report("timeout", "must be longer than `delay`");
    return {
      kind: "probe",
      probe,
      intervalMs: ready.interval ?? null,
      timeoutMs: timeout,
      ...(delay > 0 && { delayMs: delay }),
    };
  }
  if (ready.log !== undefined) return { kind: "log", pattern: ready.log, timeoutMs };
  if (ready.after !== undefined) {
    if (ready.timeout !== undefined && ready.timeout <= ready.after)
      scope.report("timeout", "must be longer than `after`");
    return {
      kind: "after",
      afterMs: ready.after,
      timeoutMs: ready.timeout ?? (pid_file ? ready.after + timeoutMs : null),
    };
  }
  if (ready.notify) return { kind: "notify", timeoutMs };
  return ready.exit ? { kind: "exit", timeoutMs: ready.timeout ?? null } : { kind: "heartbeat", timeoutMs };
}

function resolveHealth(scope: Scope, { health }: ProgramInput): HealthConfig | null {
  if (!health) return null;
  needOne(scope, "health", health, PROBE_KINDS);
  const probe = probeOf(health);
  return probe ? { probe, ...fieldsOf(healthKeys, health) } : null;
}

/** If only one of the two keys is given, the other is adjusted so that three heartbeats fit in a timeout. */
export function resolveHeartbeat(scope: Scope, own: Input<typeof heartbeatKeys>): HeartbeatConfig {
  const top = scope.top.heartbeat ?? {};
  const inheritedMs = top.timeout ?? Math.max(heartbeatKeys.timeout.defaultValue, 3 * (top.interval ?? 0));
  const timeoutMs =
    own.timeout ??
    (own.interval !== undefined && own.interval >= inheritedMs ? 3 * own.interval : inheritedMs);
  const fitting = top.interval !== undefined && top.interval < timeoutMs ? top.interval : undefined;
  const intervalMs =
    own.interval ?? fitting ?? Math.min(heartbeatKeys.interval.defaultValue, Math.round(timeoutMs / 3));
  if (intervalMs >= timeoutMs) scope.report("interval", "must be shorter than the timeout");
  return { intervalMs, timeoutMs };
}

/** The keys that only a program has. */
export function resolveProgram(
  scope: Scope,
  input: ProgramInput,
): Omit<ProgramConfig, "kind" | "path" | "restart" | "dependsOn" | "owner"> {
  if (input.command === undefined)
    scope.report(
      [],
      "needs `command` to be a program, or `children` to be a supervisor",
      "command",
      "children",
    );
  const ready = resolveReady(scope, input);
  let heartbeat: HeartbeatConfig | null = null;
  if (input.heartbeat)
    heartbeat = resolveHeartbeat(within(scope, "heartbeat"), input.heartbeat === true ? {} : input.heartbeat);
  else if (ready.kind === "heartbeat") heartbeat = { ...resolveHeartbeat(scope, {}), timeoutMs: null };

  const refuse = refuserOf(scope, input);
  const unfilled = "cannot hold a ${VAR}, since it is used outside any one run";
  if (input.watch?.some((path) => path.includes("${"))) scope.report("watch", unfilled);
  if (input.watch_ignore?.some((path) => path.includes("${"))) scope.report("watch_ignore", unfilled);
  if (input.watch_ignore?.length && !input.watch?.length)
    scope.report("watch_ignore", "has no effect without `watch`", "watch");
  if (input.logs?.file?.includes("${")) scope.report(["logs", "file"], unfilled);
  if (/^\/(dev\/(stdout|stderr|fd\/)|proc\/)/.test(input.logs?.file ?? "")) {
    scope.report(
      ["logs", "file"],
      "cannot be Heartwood's own output; `up` in the foreground already shows every child's",
    );
  }
  if (ready.kind === "exit")
    refuse(
      ["health", "heartbeat", "pid_file"],
      "does not apply to a set-up step, which is done when it exits",
    );
  if (input.stdin === "attach") {
    refuse(
      ["pid_file", "watch", "restart"],
      "does not apply with `stdin: attach`, where each client gets one run",
    );
    if (ready.kind === "exit") scope.report("stdin", "cannot be attach in a set-up step");
  }
  if (input.tty && (input.stdin === "open" || input.stdin === "attach"))
    scope.report(
      "stdin",
      "cannot go with `tty`, where the terminal is its stdin and `attach` types into that",
    );
  if (input.tty && input.pid_file)
    scope.report(
      "pid_file",
      "cannot go with `tty`, which hangs up when the first process exits; run the program in the foreground",
    );
  const { max_clients: maxClients = 1 } = input;
  if (maxClients > 1 && input.stdin !== "attach")
    scope.report("max_clients", "applies only with `stdin: attach`", "stdin");
  if (maxClients > 1 && input.replicas !== undefined)
    scope.report("replicas", "cannot go with `max_clients`, which already gives each client a copy");
  // Each client's run is a replica that runs on demand.
  const replicas = input.replicas ?? (maxClients > 1 ? maxClients : null);
  if ((input.port ?? 0) + (replicas ?? 1) > 65536)
    scope.report("port", "leaves too few ports for the replicas");
  if ((input.replicas ?? 0) > 1 && input.pid_file && !input.pid_file.includes("${")) {
    scope.report("pid_file", "would be shared by the replicas; put ${HEARTWOOD_REPLICA} in it");
  }
  checkReplace(scope, input);
  return {
    command: input.command ?? "",
    ...fieldsOf(programKeys, input),
    replicas,
    ...resolveEnvironment(scope.top, input),
    ...resolveResourceControls(scope, input),
    ...resolveHooks(scope, input),
    ready,
    heartbeat,
    health: resolveHealth(scope, input),
    ...resolveGuardrails(scope, input, heartbeat),
    stop: resolveStop(scope.top, input.stop),
    logs: resolveLogs(scope.top, input.logs),
  };
}
