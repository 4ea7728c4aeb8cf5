import { signalName } from "../../../lib/config/signals.ts";
import { parseSize } from "../../../lib/config/units.ts";
import { type Draft, ENDLESS_RESTARTS, type Entry, type Env, seconds } from "../draft.ts";
import { withValues } from "../references.ts";
import { parseFlag, type Settings } from "../settings.ts";
import { commandFrom, splitNamesIn, splitWords, withPrelude } from "../shell.ts";
import { parseEnvironment } from "./values.ts";

/** What a program takes from the [supervisord] section. */
export interface Inherited {
  readonly folder: string;
  readonly umask: string | undefined;
}

const START_RETRIES = 3;
const START_S = 1;
/** It looks at its programs once a second. */
const RESTART_DELAY_S = 1;
const LOG_SIZE = "50MB";
const LOG_BACKUPS = 10;

const LEFT_OUT = {
  "stderr_logfile_maxbytes stderr_logfile_backups": "stdout and stderr share one log",
  "stdout_syslog stderr_syslog": "Heartwood does not write to syslog",
  "stdout_capture_maxbytes stderr_capture_maxbytes stdout_events_enabled stderr_events_enabled serverurl":
    "for supervisord's own events and API",
};

export function environmentOf(section: Settings): Env | undefined {
  return section.read(["environment"], 'of the form KEY="value",KEY2="value"', (value) =>
    parseEnvironment(String(value)),
  );
}

export function umaskOf(section: Settings): string | undefined {
  return section.scalar(["umask"], "an octal number", (text) => /^(?:0o)?([0-7]{1,4})$/.exec(text)?.[1]);
}

/**
 * supervisord restarts without end, unless startretries runs in a row are shorter than startsecs. Only such runs fit
 * in this window, which counts no wait between them.
 */
function budgetOf(program: Settings, startS: number): Entry {
  const retries = Math.max(program.number("startretries") ?? START_RETRIES, 1);
  const delay = seconds(RESTART_DELAY_S);
  if (startS === 0) return { delay, max_restarts: ENDLESS_RESTARTS };
  program.note(
    "a start that fails is tried again each second, where supervisord waited 1, 2, 3 seconds and so on",
  );
  return {
    delay,
    max_restarts: retries,
    max_restart_window: seconds(retries * startS),
    recovery_timeout: "never",
  };
}

function restartOf(program: Settings, startS: number): Entry {
  const rule = program.scalar(["autorestart"], "true, false or unexpected", (text) =>
    text.toLowerCase() === "unexpected" ? "unexpected" : parseFlag(text),
  );
  if (typeof rule === "boolean")
    program.unsupported("exitcodes", "with this autorestart, the exit code decides nothing");
  if (rule !== true && startS > 0)
    program.note(
      "an exit that autorestart lets pass is now final within startsecs too, where supervisord tried again",
    );
  if (rule === false) {
    program.unsupported("startretries", "it is never restarted");
    return { policy: "temporary" };
  }
  if (rule === true) return budgetOf(program, startS);
  const expected = program.scalar(["exitcodes"], "a list of numbers", (text) =>
    /^\d+(\s*,\s*\d+)*$/.test(text) ? text.split(",").map(Number) : undefined,
  ) ?? [0];
  const fatal = expected.filter((code) => code !== 0);
  if (fatal.length > 0) program.note("exitcodes other than 0 park the child as failed, and open an incident");
  return {
    policy: expected.includes(0) ? "transient" : undefined,
    ...budgetOf(program, startS),
    fatal_exit_codes: fatal,
  };
}

function logsOf(program: Settings, draft: Draft): Entry {
  const given = ["stdout_logfile", "stderr_logfile"].map((key): [string, string?] => {
    const path = program.template(key) ?? "auto";
    if (/^syslog$/i.test(path)) program.note(`${key} is left out: Heartwood does not write to syslog`);
    return [key, /^(auto|syslog)$/i.test(path) ? undefined : path.replace(/^(none|off)$/i, "/dev/null")];
  });
  draft.noteLogKeys(program, given);
  if (program.flag("redirect_stderr") === false)
    program.note("redirect_stderr is always on: stdout and stderr share one log");
  const size = program.scalar(["stdout_logfile_maxbytes"], "a size such as 50MB", (text) =>
    parseSize(text) === undefined ? undefined : text,
  );
  const isEndless = parseSize(size) === 0;
  if (isEndless) program.note("stdout_logfile_maxbytes=0 is left out: a log is always rotated, here at 50MB");
  const backups = program.number("stdout_logfile_backups") ?? LOG_BACKUPS;
  return { max_size: (!isEndless && size) || LOG_SIZE, max_files: backups + 1 };
}

function stopOf(program: Settings): Entry {
  if (program.flag("killasgroup") === false)
    program.note("killasgroup is always on: no descendant outlives its child");
  return {
    signal: program.scalar(["stopsignal"], "a signal", signalName),
    target: program.flag("stopasgroup") ? "family" : undefined,
    timeout: seconds(program.number("stopwaitsecs")),
  };
}

/** One process of a [program:x] section, whose values are filled in. Undefined if it has no command. */
export function programOf(program: Settings, draft: Draft, inherited: Inherited): Entry | undefined {
  const line = program.template("command") ?? "";
  const words = splitWords(line);
  if (!words?.length) {
    program.note(
      `is left out, since ${words ? "it has no command" : "its command has a quote that is not closed"}`,
    );
    return undefined;
  }
  const env = environmentOf(program);
  // The command is filled in from the program's own environment too.
  const given = Object.entries({ ...draft.env, ...env }).map(([name, text]) => [
    name,
    withValues(text, draft.variables),
  ]);
  const command = commandFrom(
    words,
    splitNamesIn(line, { ...draft.variables, ...Object.fromEntries(given) }),
  );
  if (words.some((word) => /^(&&|\|\|?|2?>>?|2>&1)$/.test(word)))
    program.note("command is run with no shell, as in supervisord, so its &&, | or > is only an argument");
  if (words.length === 1 && words[0]?.includes(" "))
    program.note("command is quoted as a whole, so all of it is the program's name, as in supervisord");
  const umask = umaskOf(program) ?? inherited.umask;
  const directory = program.template("directory");
  if (directory && /^(["']).*\1$/.test(directory))
    program.note("directory is in quotes, which are part of the folder's name, as in supervisord");
  if (directory === undefined)
    program.note(`has no directory, so it is assumed to run in ${inherited.folder}`);
  const settled = program.number("startsecs");
  const restart = restartOf(program, settled ?? START_S);
  if (settled) program.note("startsecs becomes ready.after, and the children after it wait that long for it");
  if (settled === 0 && restart.policy === "temporary")
    program.note(
      "runs once, beside the others; add `ready: exit` if they should wait until it has succeeded",
    );
  const entry = {
    command: umask === undefined ? command : withPrelude(`umask ${umask}`, command),
    cwd: draft.path(directory ?? ".", inherited.folder),
    env,
    user: draft.user(program, "user"),
    enabled: program.flag("autostart") === false ? false : undefined,
    ready: { after: settled ? seconds(settled) : undefined },
    restart,
    stop: stopOf(program),
    logs: logsOf(program, draft),
    stdin: "open",
  };
  for (const [keys, why] of Object.entries(LEFT_OUT)) program.unsupported(keys, why);
  program.finish("supervisord");
  return entry;
}
