import { basename, extname } from "node:path";
import { parseSize } from "../../../lib/config/units.ts";
import { isMap } from "../../../lib/config/values.ts";
import { type Draft, type Entry, type Env, seconds } from "../draft.ts";
import { isScript } from "../formats.ts";
import { isVariableName, namesIn, reference, type Variables, withValues } from "../references.ts";
import { pm2CronLine } from "../schedule.ts";
import { type Settings, scalarText } from "../settings.ts";
import { parseJsonSource, parseYamlSource, type Source, sourceError } from "../source.ts";
import { commandOf } from "./command.ts";
import { INSTANCE_VARIABLE, withInstances } from "./instances.ts";
import { restartOf } from "./restart.ts";
import { loadScript } from "./script.ts";
import { watchOf } from "./watch.ts";

const KILL_TIMEOUT_MS = 1600;
const SCRIPT_KEYS = ["script", "exec", "cmd", "command"];

const LEFT_OUT = {
  "wait_ready listen_timeout":
    'there is no process.send("ready"), so guard that call, and give the child a `ready` such as {tcp: PORT} or {log: REGEX}',
  shutdown_with_message: "the child is sent SIGINT, and no message",
  "time log_date_format log_type": "each line of a log gets a UTC timestamp",
  "merge_logs combine_logs": "each replica has its own log, and `heartwood logs` merges them",
  "pid_file pid": "`heartwood status` shows the pid",
  namespace: "put the apps under a supervisor to start and stop them together",
  filter_env:
    "a child gets all of Heartwood's environment; begin its command with `env -u NAME` to withhold some",
  gid: "a child gets the groups of its `user`",
  "source_map_support disable_source_map_support": "give node --enable-source-maps if you want them",
  env_file: "PM2 never read it. Heartwood does, so add it if you want it",
  kill_signal: "PM2 never read it, and sent SIGINT. Change stop.signal if you want another",
  "vizion pmx automation trace disable_trace v8 event_loop_inspector deep_monitoring io post_update install_url force write":
    "for PM2's own monitoring and commands",
  "name_prefix append_env_to_name username windows_hide kill_retry_time execute_command":
    "for PM2's own bookkeeping",
};

interface Context {
  readonly draft: Draft;
  readonly profile: string | undefined;
  /** What the profile's deployment adds, under each app's own variables. */
  readonly deployed: object;
  readonly passesAll: boolean;
}

/** PM2 also takes each of its keys in camel case. */
function keyOf(written: string): string {
  return written.startsWith("env_")
    ? written
    : written.replace(/(?<=.)[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

function envOf(app: Settings, { draft, profile, deployed, passesAll }: Context): Env {
  const chosen = profile === undefined ? {} : app.map(`env_${profile}`);
  for (const key of app.keys().filter((key) => /^env_(?!file$)/.test(key) && key !== `env_${profile}`))
    app.unsupported(key, `import with --env ${key.slice(4)} to use it`);
  const given: Record<string, unknown> = { ...deployed, ...app.map("env") };
  given.PORT = app.template("port") ?? given.PORT;
  const entries = Object.entries({ ...given, ...chosen }).flatMap(([name, value]): [string, string][] => {
    if (value === undefined) return [];
    const text = scalarText(value) ?? JSON.stringify(value);
    // A child inherits these anyway.
    const isCopy = isVariableName(name)
      ? text === reference(name) || (text === reference(name, "") && draft.variables[name] !== undefined)
      : name in draft.variables;
    return passesAll && isCopy ? [] : [[name, text]];
  });
  return Object.fromEntries(entries);
}

function noteLogKeys(app: Settings, draft: Draft): void {
  const pathOf = (...keys: string[]): string | undefined => {
    const path = app.template(...keys);
    return path === "true" || path === "false" ? undefined : path?.replace(/^NULL$/, "/dev/null");
  };
  const given = Object.entries({
    log_file: pathOf("log_file", "log"),
    out_file: pathOf("out_file", "out", "output", "out_log"),
    error_file: pathOf("error_file", "error", "err", "err_file", "err_log"),
  });
  draft.noteLogKeys(app, app.flag("disable_logs") ? [["disable_logs", "/dev/null"]] : given);
}

function limitsOf(app: Settings): Entry | undefined {
  const bytes = app.scalar(["max_memory_restart"], "a size such as 500M", parseSize);
  if (!bytes) return undefined;
  app.note("max_memory_restart now counts the child's descendants too, and is checked twice a second");
  return { max_memory_mb: Math.ceil(bytes / 1024 ** 2), on_limit: "restart" };
}

function importApp(
  app: Settings,
  name: string,
  script: string,
  env: Env,
  ports: number[],
  draft: Draft,
): void {
  const cwd = draft.path(app.template("cwd") ?? ".");
  const { command, interpreter } = commandOf(app, draft, script, cwd);
  if (interpreter.includes("python")) env.PYTHONUNBUFFERED = "1";
  const launch = withInstances(app, { command, interpreter, env, port: portIn(env, draft), ports });
  const restart = restartOf(app);
  const schedule = app.scalar(["cron_restart", "cron"], "a cron line", (text) =>
    /^(0|false|)$/.test(text) ? "" : pm2CronLine(text, app.note),
  );
  const common = {
    cwd,
    ...launch,
    user: draft.user(app, "uid", "user"),
    enabled: app.flag("autostart") === false ? false : undefined,
    limits: limitsOf(app),
    stop: {
      signal: "SIGINT",
      target: app.flag("treekill") === false ? undefined : "family",
      timeout: seconds((app.number("kill_timeout") || KILL_TIMEOUT_MS) / 1000),
    },
  };
  for (const name of shadowedIn([command, cwd].flat(), env, draft.variables))
    app.note(`its command or cwd took ${name} from your shell, and now takes it from the app's own env`);
  noteLogKeys(app, draft);
  const watch = watchOf(app, withValues(cwd, draft.variables));
  if (schedule && restart.policy === "temporary" && !launch.replicas) {
    draft.jobs[draft.name(name, "jobs")] = { ...common, schedule, enabled: undefined };
    app.note(
      "cron_restart without autorestart makes it a job. It does not also run at `up`, and a run that lasts is not cut short",
    );
    if (watch) app.note("watch is left out, since a job has none");
  } else {
    draft.children[name] = { ...common, restart, ...watch, stdin: "open" };
    if (schedule) {
      const job = draft.name(`restart-${name}`, "jobs");
      draft.jobs[job] = { command: ["heartwood", "restart", name], schedule };
      app.note(
        "cron_restart becomes a job, which assumes that heartwood is on the PATH and that the config is named heartwood.yaml",
      );
    }
  }
  for (const [keys, why] of Object.entries(LEFT_OUT)) app.unsupported(keys, why);
  app.finish("PM2");
}

/** The variables in these texts that would have another value if `env` were looked at first. */
function shadowedIn(texts: readonly string[], env: Env, variables: Variables): string[] {
  const changes = (name: string): boolean => {
    const shadowed = { ...variables, [name]: withValues(env[name] ?? "", variables) };
    return texts.some((text) => withValues(text, shadowed) !== withValues(text, variables));
  };
  return [...new Set(texts.flatMap(namesIn))].filter((name) => Object.hasOwn(env, name) && changes(name));
}

function portIn(env: Env, draft: Draft): number | undefined {
  return Number(withValues(env.PORT ?? "", draft.variables)) || undefined;
}

function load(source: Source, draft: Draft): { exported: unknown; passesAll: boolean } {
  if (isScript(source.file)) return loadScript(source, draft);
  const isJson = !/\.ya?ml$/i.test(source.file) && /^\s*[[{/]/.test(source.text);
  return { exported: isJson ? parseJsonSource(source) : parseYamlSource(source), passesAll: false };
}

export function importPm2(source: Source, draft: Draft, profile?: string): void {
  const { exported, passesAll } = load(source, draft);
  const isWrapped = isMap(exported) && ("apps" in exported || "pm2" in exported);
  const top = draft.settings("", isWrapped ? exported : {});
  const listed = isWrapped ? top.read(["apps", "pm2"], "a list", (value) => value) : exported;
  const deployment: unknown = profile && top.map("deploy")?.[profile];
  const deployed = isMap(deployment) && isMap(deployment.env) ? deployment.env : undefined;
  top.unsupported(
    "deploy",
    `Heartwood does not deploy${deployed ? `, and takes only the env of ${profile}` : ""}`,
  );
  top.unsupported("static", "Heartwood has no file server");
  top.finish("PM2");

  const context = { draft, profile, deployed: deployed ?? {}, passesAll };
  const apps = [listed ?? []].flat().flatMap((values: unknown, index) => {
    const textAt = (key: string): string | undefined =>
      scalarText(Reflect.get(Object(values), key)) || undefined;
    const script = SCRIPT_KEYS.map(textAt).find(Boolean);
    if (!isMap(values) || script === undefined) {
      draft.note(
        "is left out, since it has no script",
        withValues(textAt("name") ?? `app ${index + 1}`, draft.variables),
      );
      return [];
    }
    const name = draft.name(withValues(textAt("name") ?? basename(script, extname(script)), draft.variables));
    const app = draft.settings(name, values, keyOf);
    app.text("name");
    app.template(...SCRIPT_KEYS);
    return [{ app, name, script, env: envOf(app, context) }];
  });
  if (profile !== undefined && !deployed && !apps.some(({ app }) => app.keys().includes(`env_${profile}`)))
    throw sourceError(source.file, `no app has env_${profile}`);
  const ports = apps.flatMap(({ env }) => portIn(env, draft) ?? []);
  for (const { app, name, script, env } of apps) importApp(app, name, script, env, ports, draft);
  if (apps.length === 0) return;

  draft.env[INSTANCE_VARIABLE] = "0";
  draft.note(`pm2 is assumed to have been started in ${draft.folder}`);
  draft.note("children get no pm_id, name or other variable of PM2's own, and have no process.send");
  draft.note("PM2's logs grew without end. Each child's log is now rotated, and the last 50MB are kept");
}
