import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { loadText } from "../../test/support/config.ts";
import { checkConfig } from "./check.ts";

const places = (text, files) => loadText(text, files).map((line) => /^\d+:\d+: \S+/.exec(line)?.[0]);

test("a key that could not be seen is quoted", () => {
  expect(places('"\\v": 1\n"": 2')).toEqual(['1:1: "\\u000b"', '2:1: ""']);
});

test("mistakes of form, of meaning and of the environment are reported together", () => {
  const text = `children:
  a:
    command: [x, "\${SURELY_NOT_SET}"]
    stop: {timeout: soon}
    depends_on: b
  b:
    command: x
    comand: y
    limits: agent_loop
    env_file: absent.env
  c: {command: x, port: many}
  d: {replicas: -1}
jobs:
  j: {command: x, schedule: never, owner: a, owner: b}
incidents:
  sinks:
    - {}
    - webhook: \${SURELY_NOT_SET}
api: {port: 0, tls: {cert: absent.pem, key: absent.key}}`;
  expect(places(text)).toEqual([
    "3:18: children.a.command[1]",
    "4:12: children.a.stop.timeout",
    "5:5: children.a.depends_on[0]",
    "8:5: children.b.comand",
    "9:5: children.b.limits",
    "10:5: children.b.env_file",
    "11:19: children.c.port",
    "12:3: children.d",
    "12:7: children.d.replicas",
    "14:19: jobs.j.schedule",
    "14:46: owner",
    "17:7: incidents.sinks[0]",
    "18:7: incidents.sinks[1].webhook",
    "19:7: api.port",
    "19:16: api.tls",
  ]);
});

test("a missing env_file is reported beside other mistakes, and where it is written", () => {
  const text = "env_file: absent.env\nchildren:\n  a: {command: x, env_file: a.env, user: []}";
  expect(places(text, { "a.env": "" })).toEqual(["1:1: env_file", "3:36: children.a.user"]);
});

test("a mistake in an anchor is reported at the anchor", () => {
  const text = "x-base: &base\n  port: many\nchildren:\n  a: {<<: *base, command: x}";
  expect(places(text)).toEqual(["2:3: children.a.port"]);
});

/** Each key here is needed by another. */
const INTERWOVEN = {
  env: { TOP: "1", HOOK: "http://127.0.0.1/" },
  env_file: "top.env",
  api: { bind: "0.0.0.0", insecure: true },
  deadman_url: "${HOOK}",
  heartbeat: { interval: "1m", timeout: "5m" },
  supervision: {
    root_supervisor: { max_restarts: 1, time_window: 5 },
    strategies: { careful: { type: "one_for_all" } },
  },
  isolation: { resource_limits: { small: { max_cpu_percent: 5 } } },
  children: {
    group: {
      strategy: "careful",
      max_restarts: 1,
      children: { setup: { command: "x", ready: "exit" } },
    },
    web: {
      command: ["x", "${TOP}", "${OWN}", "${PORT}", "${FILED}"],
      env: { OWN: "1" },
      port: 80,
      depends_on: ["group/setup"],
      ready: { tcp: 80, interval: 1 },
      health: { http: "http://127.0.0.1/", failures: 1 },
      heartbeat: { interval: "10m", timeout: "20m" },
      limits: { profile: "small", on_limit: "warn", cpu_window: 5 },
    },
    later: { command: ["${WRITTEN}"], env_file: "written-later.env", depends_on: "web" },
    daemon: {
      command: "x",
      pid_file: "a.pid",
      ready: { timeout: 5 },
      limits: { max_handles: 99, on_limit: "warn" },
    },
    off: { command: ["${SURELY_NOT_SET}"], enabled: false },
  },
  worker_pools: {
    fixers: {
      pool_type: "async",
      module: "a.js",
      cwd: ".",
      max_concurrency: 5,
      min_workers: 900,
      max_workers: 901,
      autoscale: { scale_up_threshold: 0.2, scale_down_threshold: 0.1 },
    },
  },
  jobs: { digest: { command: "x", cwd: ".", schedule: "0 0 * * *", grace: 5 } },
  incidents: {
    sinks: [{ pool: "fixers" }, { pool: "fixers", task: "fix" }, { webhook: "${HOOK}", secret: "s" }],
  },
};

/** Every config that differs from `value` in what `change` makes of one key and its value. */
function* changed(value, change) {
  if (typeof value !== "object") return;
  const entries = Object.entries(value);
  const rebuilt = (index, entry) =>
    Array.isArray(value) ? value.with(index, entry[1]) : Object.fromEntries(entries.with(index, entry));
  for (const [index, [key, inner]] of entries.entries()) {
    if (!Array.isArray(value)) yield rebuilt(index, change(key, inner));
    for (const each of changed(inner, change)) yield rebuilt(index, [key, each]);
  }
}

const NAMES = /^([A-Z]+|careful|small|group|setup|web|later|daemon|off|fixers|digest)$/;

test.for([
  ["a value of the wrong kind", (key) => [key, [[]]]],
  ["a misspelt key", (key, value) => (NAMES.test(key) ? [key, [[]]] : [`${key}x`, value])],
  [
    "a key like no other",
    (key, value) => (NAMES.test(key) || key === "children" ? [key, [[]]] : ["zzzzzzzz", value]),
  ],
])("%s is one mistake, wherever it is", ([, change]) => {
  const folder = mkdtempSync(join(tmpdir(), "heartwood-config-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "top.env"), "FILED=1");
  const load = (config) => checkConfig(config, folder, {}, []).problems;
  expect(load(INTERWOVEN)).toEqual([]);
  const results = [...changed(INTERWOVEN, change)].map(load);
  expect(results.length).toBeGreaterThan(80);
  expect(results.filter((problems) => problems.length !== 1)).toEqual([]);
});

test.for([
  "children: {2a: {command: x}, b: {command: x, depends_on: 2a}}",
  "children: {a: {command: x}}\nchildren: {b: {command: x, depends_on: a}}",
  'children: {g: {env: {A: b}, children: {a: {command: ["${A}"]}}}}',
  'login_env: al\nchildren: {a: {command: ["${SURELY_NOT_SET}"]}}',
  "api: {tls: {cert: a.pem}}",
  "api: {tls: {cert: a.pem, kye: a.key}}",
  "incidents: {sinks: {webhook: ftp://x}}",
])("%j is one mistake", (text) => {
  expect(loadText(text)).toHaveLength(1);
});
