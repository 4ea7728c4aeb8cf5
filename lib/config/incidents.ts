// The `incidents` key. A config keeps a sink's ${VAR} as written; only `fillSinks` sees the values.
import { availableEnvironment, type Environment, fillSecret } from "./environment.ts";
import { fieldsOf, type Input } from "./key.ts";
import { incidentKeys, sinkKeys, telegramKeys } from "./keys/incidents.ts";
import { resolveEnvironment, type Scope, within } from "./resolve-common.ts";
import type { Config, Diagnostic, IncidentsConfig, SinkConfig } from "./types.ts";
import { isHttpUrl, suggestion } from "./values.ts";

export const NOT_A_URL = "is not an http or https URL once its variables are filled in";
const MAX_SINKS = 16;

/** The keys that say what a sink is, and for each the other key that belongs to it. */
const TYPES = {
  slack: null,
  discord: null,
  ntfy: "token",
  telegram: null,
  webhook: "secret",
  command: "timeout",
  pool: "task",
} as const;
const TYPE_KEYS = Object.keys(TYPES) as (keyof typeof TYPES)[];

function resolveSink(scope: Scope, input: Input<typeof sinkKeys>, index: number): SinkConfig {
  const { top, report, invalid } = within(scope, "incidents", "sinks", index);
  const { slack, discord, ntfy, telegram, webhook, command, pool, owners = [] } = input;
  const given = TYPE_KEYS.filter((type) => input[type] !== undefined);
  // It keeps the places of the sinks after it, whose errors are yet to be found.
  const placeholder = { kind: "pool", pool: "", task: String(index), owners } as const;
  if (given.length !== 1) {
    const message = `must have exactly one of ${TYPE_KEYS.map((type) => `\`${type}\``).join(", ")}`;
    report([], message, ...TYPE_KEYS);
    return placeholder;
  }
  for (const type of TYPE_KEYS) {
    const extra = TYPES[type];
    if (extra && input[extra] !== undefined && !given.includes(type))
      report(extra, `belongs to a sink with \`${type}\``);
  }
  if (slack !== undefined) return { kind: "slack", url: slack, owners };
  if (discord !== undefined) return { kind: "discord", url: discord, owners };
  if (ntfy !== undefined) return { kind: "ntfy", url: ntfy, token: input.token ?? null, owners };
  if (webhook !== undefined) return { kind: "webhook", url: webhook, secret: input.secret ?? null, owners };
  if (command !== undefined)
    return { kind: "command", command, timeoutMs: input.timeout ?? sinkKeys.timeout.defaultValue, owners };
  if (pool !== undefined) {
    const pools = Object.keys(top.worker_pools ?? {});
    if (!pools.includes(pool) && !invalid.covers(["worker_pools", pool]))
      report("pool", `"${pool}" is not in worker_pools${suggestion(pool, pools)}`);
    return { kind: "pool", pool, task: input.task ?? sinkKeys.task.defaultValue, owners };
  }
  const { token, chat, url = telegramKeys.url.defaultValue } = telegram ?? {};
  if (token !== undefined && chat !== undefined) return { kind: "telegram", url, token, chat, owners };
  for (const name of ["token", "chat"] as const)
    if (telegram?.[name] === undefined) report("telegram", `needs a \`${name}\``, ["telegram", name]);
  return placeholder;
}

/** What makes two sinks the same one. A new secret or token, or a new value of a variable, keeps a sink's queue. */
export function identityOf(sink: SinkConfig): string {
  if (sink.kind === "pool") return `pool ${sink.pool} ${sink.task}`;
  if (sink.kind === "command") return `command ${JSON.stringify(sink.command)}`;
  return sink.kind === "telegram" ? `telegram ${sink.url} ${sink.chat}` : `${sink.kind} ${sink.url}`;
}

export function resolveIncidents(scope: Scope): IncidentsConfig {
  const inputs = scope.top.incidents?.sinks ?? [];
  if (inputs.length > MAX_SINKS) scope.report(["incidents", "sinks"], `holds more than ${MAX_SINKS} sinks`);
  const seen = new Set<string>();
  const sinks = inputs.map((input, index) => {
    const sink = resolveSink(scope, input, index);
    if (seen.has(identityOf(sink)))
      scope.report(["incidents", "sinks", index], "repeats an earlier sink", ["incidents", "sinks"]);
    seen.add(identityOf(sink));
    return sink;
  });
  const hasVariables = sinks.some(({ kind }) => kind !== "pool");
  const env = hasVariables ? resolveEnvironment(scope.top).env : [];
  return { ...fieldsOf(incidentKeys, scope.top.incidents), sinks, env };
}

export interface FilledSink {
  readonly written: SinkConfig;
  /** Usable only if there are no problems. */
  readonly filled: SinkConfig;
  /** The environment that it was filled in from. A command runs in it, and it names the proxy. */
  readonly env: Environment;
  /** They name variables and never quote a value. */
  readonly problems: readonly Diagnostic[];
}

/** What a value must be once it is filled in, and what is said of one that is not. */
const RULES = {
  url: [isHttpUrl, NOT_A_URL],
  topic: [
    (url: string) => isHttpUrl(url) && /\/[\w-]{1,64}$/.test(new URL(url).pathname),
    "is not an http or https URL that ends in a topic, once its variables are filled in",
  ],
  // It goes into a header, or into a URL's path.
  token: [(token: string) => /^[\w:.~+=-]+$/.test(token), "is empty or has a character that no token has"],
  text: [Boolean, "is empty once its variables are filled in"],
  word: [() => true, ""],
} as const;

type Fill = (keys: Diagnostic["at"], text: string, rule: keyof typeof RULES) => string;

function filledIn(sink: SinkConfig, fill: Fill): SinkConfig {
  switch (sink.kind) {
    case "pool":
      return sink;
    case "slack":
    case "discord":
      return { ...sink, url: fill([sink.kind], sink.url, "url") };
    case "webhook":
      return {
        ...sink,
        url: fill(["webhook"], sink.url, "url"),
        secret: sink.secret && fill(["secret"], sink.secret, "text"),
      };
    case "ntfy":
      return {
        ...sink,
        url: fill(["ntfy"], sink.url, "topic"),
        token: sink.token && fill(["token"], sink.token, "token"),
      };
    case "telegram":
      return {
        ...sink,
        url: fill(["telegram", "url"], sink.url, "url"),
        token: fill(["telegram", "token"], sink.token, "token"),
        chat: fill(["telegram", "chat"], sink.chat, "text"),
      };
    case "command":
      if (typeof sink.command === "string") return sink;
      return {
        ...sink,
        command: sink.command.map((word, at) => fill(["command", at], word, at === 0 ? "text" : "word")),
      };
  }
}

/** Fills in each sink's variables from the config's top-level environment. */
export function fillSinks({ folder, incidents }: Config, base: Environment): FilledSink[] {
  const env = availableEnvironment(folder, base, incidents.env);
  return incidents.sinks.map((written, index) => {
    const problems: Diagnostic[] = [];
    const filled = filledIn(written, (keys, text, rule) => {
      const at = ["incidents", "sinks", index, ...keys];
      const [isValid, fault] = RULES[rule];
      const result = fillSecret(at, text, env, isValid, fault);
      problems.push(...result.problems);
      return result.value;
    });
    return { written, filled, env, problems };
  });
}
