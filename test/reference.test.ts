// The JSON Schema and the config's reference say what the code does. .ci/run checks that they are current.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { resolveConfig } from "../lib/config/resolve.ts";
import { configParts, rowsOf } from "../scripts/reference/config-page.ts";
import { declaredSchema, plainDefault } from "../scripts/reference/json-schema.ts";
import { loadText } from "./support/config.ts";
import { ROOT } from "./support/project.ts";

const read = (file) => readFileSync(join(ROOT, file), "utf8");
const ajv = new Ajv({ allowUnionTypes: true, keywords: ["markdownDescription", "patternErrorMessage"] });
const validate = ajv.compile(JSON.parse(read("heartwood.schema.json")));
const underlined = (text) => (validate(parse(text, { merge: true })) ? [] : validate.errors);
const declared = declaredSchema();
const rows = Object.entries({ top: declared, ...declared.definitions }).flatMap(([table, schema]) =>
  rowsOf(schema).map((row) => ({ ...row, table })),
);
const child = (keys) => `children: {a: {command: x, ${keys}}}`;

function filesIn(folder, name) {
  return readdirSync(join(ROOT, folder), { recursive: true })
    .filter((file) => name.test(file) && !file.includes("node_modules"))
    .map((file) => join(folder, file));
}

test("the schema takes every config in the examples and the docs", () => {
  const examples = ["examples", "deploy/app"]
    .flatMap((folder) => filesIn(folder, /heartwood\.yaml$/))
    .map(read);
  const blocks = ["README.md", ...filesIn("docs", /\.md$/)].flatMap((page) =>
    [...read(page).matchAll(/^```yaml\r?\n(.*?)^```/gms)].map(([, block]) => block),
  );
  // Others are for other programs.
  const configs = blocks.filter((block) =>
    Object.keys(parse(block)).some((key) => key in declared.properties),
  );
  expect(examples.length).toBeGreaterThan(3);
  expect(configs.length).toBeGreaterThan(9);
  for (const text of [...examples, ...configs]) expect(underlined(text), text).toEqual([]);
});

test.for([
  "x-base: &base {cwd: .}\nchildren: {a: {<<: *base, command: [sleep, 5, true]}}",
  "children:\nenv:\njobs: {j: }\nworker_pools: {p: }\nlogs:",
  "children: {g: {strategy: One-For-All, children: {h: {children: }}}}",
  "supervision: {root_supervisor: {type: Rest-For-One}, strategies: {mine: }}",
  "incidents: {sinks: {webhook: 'http://127.0.0.1/'}}",
  child("restart: Transient, enabled: no, heartbeat: 'Yes', port: '8080', user: 1000, depends_on: "),
  child("env: {A: 1.10, B: true, C: ''}, watch: src, ready: Exit, affinity: 0, limits: Agent-Loops"),
  child("stop: {timeout: 1 Min 30s, signal: 2}, logs: {max_size: 1.5 GiB}, ready: {tcp: 80, timeout: 0.5}"),
  child("restart: {recovery_timeout: never, fatal_exit_codes: [1, 2]}, limits: {max_memory_mb: None}"),
  child("replicas: '${UNSET:-2}', enabled: '${UNSET:-no}', stop: {timeout: '${UNSET:-5}s'}"),
  child("logs: {max_size: '${UNSET:-1MB}'}, restart: {backoff_base: '${UNSET:-1.5}'}"),
])("the schema takes %j, as Heartwood does", (text) => {
  expect(loadText(text).root).toBeDefined();
  expect(underlined(text)).toEqual([]);
});

test.for([
  "childrn: {}",
  "children: {2a: {command: x}}",
  "children: {a: {cwd: .}}",
  "children: {g: {children: {}, command: x}}",
  "children: {g: {children: {a: {command: x, comand: y}}}}",
  "jobs: {j: {shedule: x}}",
  "worker_pools: {p: {autoscale: {up: 1}}}",
  "incidents: {sinks: [{url: x}]}",
  "api: {tls: {cert: a}}",
  "isolation: {resource_limits: {mine: {memory: 1}}}",
  ...[
    "strategy: one_for_one",
    "restart: always",
    "restart: {max: 1}",
    "ready: soon",
    "ready: {port: 80}",
    "stop: {timeout: soon}",
    "stop: {timeout: -1}",
    "logs: {max_size: big}",
    "port: 70000",
    "replicas: 1.5",
    "replicas: $COUNT",
    "enabled: maybe",
    "env: [A=1]",
    "env: {A: {b: c}}",
  ].map(child),
])("the schema refuses %j, as Heartwood does", (text) => {
  expect(loadText(text)).toBeInstanceOf(Array);
  expect(underlined(text)).not.toEqual([]);
});

test("a key's description names every word that it takes", () => {
  const wordsOf = (node) => node.enum ?? node.anyOf?.flatMap(wordsOf) ?? [];
  const words = rows.flatMap((row) => wordsOf(row.node).map((word) => ({ ...row, word })));
  expect(words.length).toBeGreaterThan(50);
  for (const { name, key, word } of words)
    if (word !== key.default) expect(key.description, name).toContain(`\`${word}\``);
});

test("a row refers to another table only for a key that has the same name and place there", () => {
  const { pool, job } = configParts(declared);
  expect(pool).toContain("| `rate.per` | Required | The span |");
  expect(job).toContain("| `spend.NAME.max`, `per`, `otel` | | As for [a program](#a-program) |");
});

/** A config in which each table has a place, and each default an effect. */
const SAMPLE = {
  children: {
    program: { command: "x", health: { tcp: 1 }, limits: { max_cpu_percent: 5 } },
    beating: { command: "x", heartbeat: true, limits: "NAME" },
    interactive: { command: "x", tty: true },
    guarded: { command: "x", progress: { file: "f" }, rest: { log: "limit" } },
    supervisor: { children: {} },
    named: { children: {}, strategy: "NAME" },
  },
  worker_pools: { pool: { module: "m" }, async: { module: "m", pool_type: "async" } },
  jobs: { job: { command: "x", schedule: "0 0 * * *" } },
  incidents: { sinks: [{ pool: "pool" }, { command: "x" }, { telegram: { token: "t", chat: 1 } }] },
  supervision: { root_supervisor: { max_restarts: 1 }, strategies: { NAME: {} } },
  isolation: { job_objects: { max_processes: 9 }, resource_limits: { NAME: { max_cpu_percent: 5 } } },
};
const PLACES = {
  top: "",
  sink: "incidents.sinks.0.",
  pool: "worker_pools.pool.",
  job: "jobs.job.",
  progress: "children.guarded.progress.",
  rest: "children.guarded.rest.",
  ...Object.fromEntries(["program", "supervisor"].map((name) => [name, `children.${name}.`])),
  ...Object.fromEntries(
    ["restart", "health", "stop", "limits"].map((name) => [name, `children.program.${name}.`]),
  ),
};

function sampleWith(path, value) {
  const sample = structuredClone(SAMPLE);
  const steps = path
    .replace("program.heartbeat.", "beating.heartbeat.")
    .replace("program.tty.", "interactive.tty.")
    .replace("pool.max_concurrency", "async.max_concurrency")
    .replace("sinks.0.timeout", "sinks.1.timeout")
    .replace("sinks.0.telegram", "sinks.2.telegram")
    .split(".");
  let parent = sample;
  for (const step of steps.slice(0, -1)) {
    if (typeof parent[step] !== "object") parent[step] = {};
    parent = parent[step];
  }
  parent[steps.at(-1)] = value;
  return sample;
}

test("to write a documented default changes nothing", () => {
  const defaults = rows
    .map(({ table, parent, name, key }) => [
      `${PLACES[table] ?? `${table}.`}${parent}${name}`,
      plainDefault(key),
    ])
    .filter(([, value]) => value !== undefined);
  const { config } = resolveConfig(SAMPLE, "/app");
  expect(config).toBeDefined();
  expect(defaults.length).toBeGreaterThan(50);
  for (const [path, value] of defaults)
    expect(resolveConfig(sampleWith(path, value), "/app"), path).toEqual({ config });
});
