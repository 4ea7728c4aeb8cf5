import { signalName } from "../../../lib/config/signals.ts";
import { parseDuration } from "../../../lib/config/units.ts";
import { isMap } from "../../../lib/config/values.ts";
import { type Draft, ENDLESS_RESTARTS, type Entry, type Env, seconds } from "../draft.ts";
import { composeCronLine, cronLineEvery } from "../schedule.ts";
import { type Settings, scalarText } from "../settings.ts";
import type { Command } from "../shell.ts";
import { probesOf } from "./probes.ts";

/** Makes a command of a line, with the project's shell. */
export type Shell = (line: string) => Command;

const POLICIES: Readonly<Record<string, string>> = {
  always: "permanent",
  on_failure: "transient",
  exit_on_failure: "temporary",
  no: "temporary",
  false: "temporary",
};

const LEFT_OUT = {
  "description disable_ansi_colors monitor_for monitor_silence_threshold mcp":
    "for process-compose's own interface",
  namespace: "put the processes under a supervisor to start and stop them together",
  "log_configuration truncate_log": "a log is plain text with timestamps; `logs` sets its rotation",
  is_elevated: "run Heartwood as root, or begin the command with sudo -n",
  is_dotenv_disabled: "the top-level env_file is for every child",
  launch_timeout_seconds: "`ready.timeout` bounds a start",
  success_exit_codes: "only 0 is a success",
};

/** A list of NAME=value. People also write a map, as in Docker's compose files. */
export function environmentOf(settings: Settings): Env | undefined {
  return settings.read(["environment"], "a list of NAME=value", (value) => {
    const lines = isMap(value)
      ? Object.entries(value).map(([name, text]) => `${name}=${text ?? ""}`)
      : [value].flat();
    const pairs = lines.flatMap((line, index) => {
      const [, name, text] = /^([^=]+)=(.*)$/s.exec(scalarText(line) ?? "") ?? [];
      if (name === undefined) settings.note(`environment[${index}] is left out, since it is not NAME=value`);
      return name === undefined ? [] : [[name, text]];
    });
    return Object.fromEntries(pairs) as Env;
  });
}

function restartOf(process: Settings): Entry {
  const availability = process.section("availability");
  const rule = availability.scalar(["restart"], "always, on_failure, exit_on_failure or no", (text) => {
    const word = text.toLowerCase().replaceAll("-", "_");
    return Object.hasOwn(POLICIES, word) ? word : undefined;
  });
  const staysUp = "Heartwood does not shut down because a child has ended";
  if (rule === "exit_on_failure")
    availability.note(`restart: exit_on_failure only means no restart: ${staysUp}`);
  availability.unsupported("exit_on_end exit_on_skipped", staysUp);
  const policy = POLICIES[rule ?? "no"];
  if (policy === "temporary") {
    availability.unsupported("backoff_seconds max_restarts", "it is never restarted");
    return { policy };
  }
  const limit = availability.number("max_restarts") || undefined;
  if (limit)
    availability.note("max_restarts now counts within 5 minutes, and not over the child's whole life");
  return {
    policy: policy === "permanent" ? undefined : policy,
    delay: seconds(availability.number("backoff_seconds") || 1),
    // Without a limit, process-compose never gives up.
    max_restarts: limit ?? ENDLESS_RESTARTS,
    recovery_timeout: limit && "never",
  };
}

function scheduleOf(process: Settings): Entry | undefined {
  const schedule = process.section("schedule");
  if (schedule.keys().length === 0) return undefined;
  const even = (text: string): string | undefined => {
    const line = cronLineEvery(parseDuration(text) ?? 0);
    if (line) schedule.note("interval now counts by the clock, and not from the start");
    return line;
  };
  const every = schedule.scalar(["interval"], "an even part of a minute, an hour or a day", even);
  const cron = schedule.scalar(["cron"], "a cron line", (text) => {
    const [, zone, rest = ""] = /^(?:(?:CRON_)?TZ=(\S+)\s+)?(.*)$/s.exec(text) ?? [];
    const line = rest.startsWith("@every ") ? even(rest.slice("@every ".length)) : composeCronLine(rest);
    return line === undefined ? undefined : { line, zone };
  });
  const line = cron?.line ?? every;
  if (!line) process.note("is a job with no schedule, which only `heartwood job run` starts");
  schedule.unsupported("run_on_start", "`heartwood job run` starts a job at once");
  const overlaps = (schedule.number("max_concurrent") ?? 1) > 1;
  if (overlaps) schedule.note("max_concurrent becomes overlap: allow, which is up to 16 runs");
  const timezone = schedule.text("timezone");
  return { schedule: line, timezone: cron?.zone ?? timezone, overlap: overlaps ? "allow" : undefined };
}

/** One process, or one replica of it. It is a job if it has the key `schedule`. Undefined if it has no command. */
export function processOf(process: Settings, draft: Draft, shell: Shell): Entry | undefined {
  let line = process.template("command")?.trim();
  if (line) process.unsupported("entrypoint", "command is also given");
  const shutdown = process.section("shutdown");
  let stopLine = shutdown.template("command")?.trim();
  const isDaemon = process.flag("is_daemon") ?? false;
  if (isDaemon && line) {
    // A child's family ends with its main process, so something has to stay.
    line = `(${line}${/[#\n]/.test(line) ? "\n" : ""}) && exec tail -f /dev/null`;
    stopLine &&= `${stopLine}${/[#\n&]/.test(stopLine) ? "\n" : "; "}[ -z "$HEARTWOOD_PID" ] || kill $HEARTWOOD_PID`;
    process.note(
      "is_daemon: only `health` can tell that it has died. Better, run it in the foreground or give it a `pid_file`",
    );
  }
  const command = line ? shell(line) : process.list("entrypoint");
  if (!command?.length) {
    process.note("is left out, since it has no command");
    return undefined;
  }
  const isForeground = process.flag("is_foreground");
  if (isForeground)
    process.note("is_foreground makes it disabled, and it has a terminal only if you give it `tty: true`");
  const isDisabled = [process.flag("is_disabled"), process.flag("disabled")].find(
    (flag) => flag !== undefined,
  );
  const cwd = draft.path(process.template("working_dir") ?? ".");
  const envFile = process.template("env_file");
  shutdown.unsupported("send_keys", "a child is stopped by a signal or a command");
  const common = {
    command,
    cwd,
    env_file: envFile && draft.path(envFile, cwd),
    env: environmentOf(process),
    enabled: isDisabled || isForeground ? false : undefined,
    stop: {
      command: stopLine && shell(stopLine),
      signal: shutdown.scalar(["signal"], "a signal", signalName),
      target: shutdown.flag("parent_only") ? undefined : "family",
      timeout: seconds(shutdown.number("timeout_seconds") || undefined),
    },
  };
  for (const [keys, why] of Object.entries(LEFT_OUT)) process.unsupported(keys, why);
  const schedule = scheduleOf(process);
  if (schedule) {
    process.unsupported(
      "availability readiness_probe liveness_probe ready_log_line log_location watch is_interactive is_tty",
      "it has a schedule, so it is a job",
    );
    return { ...common, ...schedule };
  }
  process.unsupported("watch", "list the files and folders under `watch`, which takes no patterns");
  draft.noteLogKeys(process, [["log_location", process.template("log_location")]]);
  const hasTerminal = process.flag("is_tty");
  return {
    ...common,
    ...probesOf(process, shell, isDaemon),
    restart: restartOf(process),
    tty: hasTerminal || undefined,
    stdin: process.flag("is_interactive") && !hasTerminal ? "open" : undefined,
  };
}
