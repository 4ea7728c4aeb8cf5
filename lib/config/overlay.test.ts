import { writeFileSync } from "node:fs";
import { join, sep } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { scratchFolder } from "../../test/support/folders.ts";
import { ConfigError, loadConfig } from "./load.ts";

/** The merged content, or else the lines of its mistakes. The files are named 0.yaml, 1.yaml and so on. */
function merged(...texts) {
  const folder = scratchFolder();
  const files = texts.map((text, index) => {
    writeFileSync(join(folder, `${index}.yaml`), text);
    return join(folder, `${index}.yaml`);
  });
  for (const name of ["a.env", "b.env"]) writeFileSync(join(folder, name), "");
  try {
    return loadConfig(files[0], files.slice(1)).written;
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    return error.message.replaceAll(folder + sep, "").split("\n");
  }
}

const child = (keys) => `children: {a: {${keys}}}`;

test.for([
  [
    "replicas: 2, env: {A: 1, B: 2}",
    "replicas: 3, env: {B: 3, C: 4}",
    "replicas: 3, env: {A: 1, B: 3, C: 4}",
  ],
  [
    "stop: {command: [a, b]}, affinity: [0, 1]",
    "stop: {command: [c]}, affinity: [2]",
    "stop: {command: [c]}, affinity: [2]",
  ],
  [
    "env_file: a.env, watch: [x, y]",
    "env_file: b.env, watch: [y, z]",
    "env_file: [a.env, b.env], watch: [x, y, z]",
  ],
  ["watch: [x], env: {A: 1}", "watch: !override [y], env: !override {B: 2}", "watch: [y], env: {B: 2}"],
  ["watch: [x]", "watch: []", "watch: []"],
  [
    "watch: x, replicas: 2, port: 80, env: {A: 1}",
    "watch: !reset [], replicas: null, port: ~, env: {A: !reset null}",
    "env: {}",
  ],
  ["watch: x, env: {A: 1}", "watch: , env: ", "watch: x, env: {A: 1}"],
  ["restart: transient", "restart: {max_restarts: 1}", "restart: {policy: transient, max_restarts: 1}"],
  ["restart: {max_restarts: 1}", "restart: transient", "restart: {max_restarts: 1, policy: transient}"],
  ["hooks: {check: [a, b]}", "hooks: {check: {timeout: 5}}", "hooks: {check: {command: [a, b], timeout: 5}}"],
  [
    "hooks: {check: {command: a, timeout: 5}}",
    "hooks: {check: b}",
    "hooks: {check: {command: b, timeout: 5}}",
  ],
  ["limits: services", "limits: {max_memory_mb: 9}", "limits: {profile: services, max_memory_mb: 9}"],
  ["limits: {max_memory_mb: 9}", "limits: none", "limits: none"],
  ["heartbeat: {timeout: 5m}", "heartbeat: true", "heartbeat: {timeout: 5m}"],
  ["heartbeat: {timeout: 5m}", "heartbeat: false", "heartbeat: false"],
  ["ready: {tcp: 80, timeout: 5}", "ready: {log: up}", "ready: {log: up, timeout: 5}"],
  ["ready: {tcp: 80}", "ready: {timeout: 5}", "ready: {tcp: 80, timeout: 5}"],
  [
    "env: {watch: a, restart: b}",
    "env: {watch: c, restart: d, V: 1.10}",
    "env: {watch: c, restart: d, V: '1.10'}",
  ],
])("%j under %j is %j", ([below, above, result]) => {
  expect(merged(child(`command: x, ${below}`), child(above))).toEqual(parse(child(`command: x, ${result}`)));
});

test("children keep their places, new ones go last, and a name is never taken for a key", () => {
  const { children } = merged(
    "children: {watch: {command: a}, env: {command: b, watch: x}, gone: {command: c}, last: {command: d}}",
    "children: {new: {command: e}, env: {watch: y}, watch: {cwd: w}, gone: null}",
    "children: {gone: {command: f}, last: !override {children: {}}}",
  );
  expect(Object.entries(children)).toEqual([
    ["watch", { command: "a", cwd: "w" }],
    ["env", { command: "b", watch: ["x", "y"] }],
    ["last", { children: {} }],
    ["new", { command: "e" }],
    ["gone", { command: "f" }],
  ]);
});

test("an overlay whose children are all commented out removes none", () => {
  expect(merged(child("command: x"), "children:\n  # a: {replicas: 2}\n")).toEqual(
    parse(child("command: x")),
  );
});

test("sinks add up, a task's payload is replaced whole, and anchors work in an overlay", () => {
  const job = (data) => `jobs: {j: {task: {pool: p, name: n, data: ${data}}}}`;
  expect(
    merged(
      `worker_pools: {p: }\n${job("{a: 1}")}\nincidents: {sinks: {command: a}}\n${child("command: x, port: 80, cwd: c")}`,
      `x-b: &b {port: !reset , cwd: !reset }\n${job("{b: null}")}\nincidents: {sinks: [{command: b}]}\n${child("<<: *b, cwd: d")}`,
    ),
  ).toEqual(
    parse(
      `worker_pools: {p: }\n${job("{b: null}")}\nincidents: {sinks: [{command: a}, {command: b}]}\n${child("command: x, cwd: d")}`,
    ),
  );
});

test("each mistake is reported at its own file and line", () => {
  const base = [
    "env_file: missing.env",
    "children:",
    "  a:",
    "    command: x",
    "    port: high",
    "    replicas: many",
    "  b:",
    "    command: x",
    "    depends_on: [a, nobody]",
    "  c: {command: x}",
  ];
  const overlay = [
    "state_dir: elsewhere",
    "env_file: a.env",
    "children:",
    "  b:",
    "    depends_on:",
    "      - none",
    "    cwdd: x",
    "  a: {replicas: 2, stdin: }",
    "  c: {command: null}",
    "  cc: null",
  ];
  expect(merged(base.join("\n"), overlay.join("\n")).map((line) => line.split(" ", 2).join(" "))).toEqual([
    "0.yaml:1:1: env_file",
    "0.yaml:5:5: children.a.port",
    "0.yaml:9:21: children.b.depends_on[1]",
    "1.yaml:1:1: state_dir",
    "1.yaml:6:9: children.b.depends_on[2]",
    "1.yaml:7:5: children.b.cwdd",
    "1.yaml:8:20: children.a.stdin",
    "1.yaml:9:3: children.c",
    "1.yaml:10:3: children.cc",
  ]);
});

test("a file that cannot be parsed, an empty one and a tag in the first are each named", () => {
  expect(merged("env: !reset {}", "a: [", "# nothing", "env: !secret x")).toEqual([
    expect.stringMatching(/^0\.yaml:1:6: !reset belongs in a file that is laid over another/),
    expect.stringMatching(/^1\.yaml:1:5: this is not valid YAML/),
    expect.stringMatching(/^2\.yaml:1:1: the config is empty/),
    expect.stringMatching(/^3\.yaml:1:6: .* must be quoted/),
  ]);
});
