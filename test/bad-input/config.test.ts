import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { configOf, FIRST_VERSIONS } from "../../chaos/scenario.ts";
import { parseEnvFile } from "../../lib/config/env-file.ts";
import { ConfigError, loadConfig } from "../../lib/config/load.ts";
import { preflight } from "../../lib/config/preflight.ts";
import { resolveConfig } from "../../lib/config/resolve.ts";
import { ROOT } from "../support/project.ts";
import { awkwardText, BUG, damaged, forAll, SEED, TIMEOUT_MS } from "./property.ts";

const folder = mkdtempSync(join(tmpdir(), "heartwood-test-"));
const file = join(folder, "heartwood.yaml");
afterAll(() => rmSync(folder, { recursive: true }));

/** The error's message, or undefined if the config is good. */
function problemWith(content) {
  writeFileSync(file, content);
  try {
    return void loadConfig(file);
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    return error.message;
  }
}

function expectClear(content) {
  const problem = problemWith(content);
  if (problem === undefined) return;
  expect(problem).toMatch(/heartwood\.yaml(:\d+:\d+)?: \S/);
  expect(problem).not.toMatch(BUG);
}

/** Every key and word in the JSON Schema, so that a new key is tried by itself. */
const WORDS = readFileSync(join(ROOT, "heartwood.schema.json"), "utf8").match(/(?<=")[a-z_]+(?=")/g);
const word = fc.constantFrom(...new Set(WORDS));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 2 },
    fc.oneof(
      word,
      awkwardText,
      fc.constantFrom(null, true, 0, 1, 2, -1, 1e30, 0.5, 65535, "1s", "1G", "* * * * *"),
    ),
    fc.array(tie("value"), { maxLength: 2 }),
    fc.dictionary(fc.oneof(word, awkwardText), tie("value"), { maxKeys: 2 }),
  ),
}));
const GOOD = {
  ...configOf(FIRST_VERSIONS),
  api: {},
  incidents: { sinks: [{ pool: "thread", task: "fix" }] },
  isolation: { resource_limits: { small: { max_memory_mb: 100 } } },
  supervision: { root_supervisor: {}, strategies: { usual: {} } },
};

function mapsIn(node) {
  return typeof node === "object" && node !== null ? [node, ...Object.values(node).flatMap(mapsIn)] : [];
}

test(`a config with any values is accepted, or refused with a line (SEED=${SEED})`, {
  timeout: TIMEOUT_MS,
}, async () => {
  expect(problemWith(JSON.stringify(GOOD))).toBeUndefined();
  const change = fc.tuple(fc.noBias(fc.nat()), fc.oneof(word, fc.nat()), value);
  await forAll(fc.array(change, { minLength: 1, maxLength: 3 }), 150, (changes) => {
    const config = structuredClone(GOOD);
    const maps = mapsIn(config);
    for (const [where, key, to] of changes) {
      const map = maps[where % maps.length];
      const keys = Object.keys(map);
      map[typeof key === "string" ? key : keys[key % keys.length]] = to;
    }
    expectClear(JSON.stringify(config));
  });
});

const syntax = fc.constantFrom(
  ..."[]{}:,-?|>!#'\"\t\n ",
  ": ",
  "- ",
  "\n  ",
  "&a ",
  "*a ",
  "<<: ",
  "---\n",
  "%YAML 1.1\n",
);
const tag = fc.constantFrom(
  "!!binary ",
  "!!set ",
  "!!omap ",
  "!!pairs ",
  "!!timestamp ",
  "!!str ",
  "!!merge ",
);
const soup = fc
  .array(fc.oneof(syntax, syntax, syntax, tag, word), { maxLength: 25 })
  .map((parts) => parts.join(""));

test(`so is any text, and any bytes (SEED=${SEED})`, { timeout: TIMEOUT_MS }, async () => {
  await forAll(
    fc.oneof(
      soup,
      soup.map((text) => `env:\n  A: ${text}`),
      fc.uint8Array(),
    ),
    500,
    expectClear,
  );
  await forAll(damaged(fc.constant(Buffer.from(stringify(GOOD)))), 50, expectClear);
});

test("aliases and merges mean what they do to the parser", () => {
  const text = `
env: &env {A: &one one, B: *one}
children:
  a: &a {command: [run, &one two, *one], env: *env}
  b: {<<: [*a, {owner: *one}], env: {<<: *env, A: other}}`;
  expect(problemWith(text)).toBeUndefined();
  expect(loadConfig(file).written).toEqual(parse(text, { merge: true }));
});

const lines = (count, make) => Array.from({ length: count }, (_, index) => make(index)).join("\n");
const tower = (make) => `x-0: &a0 {}\n${lines(20, (n) => `x-${n + 1}: &a${n + 1} ${make(`*a${n}`)}`)}`;
const nested = (depth) => (depth === 0 ? "{command: run}" : `{children: {a: ${nested(depth - 1)}}}`);

// Without its bound, most of these would run for minutes or for ever.
test.each([
  ["a file past its size", `#${" ".repeat(4 * 1024 ** 2)}`, "larger than 4 MB"],
  ["an env_file with no end", "env_file: /dev/zero\nchildren: {a: {command: run}}", "larger than 4 MB"],
  ["nested lists", `env: ${"[".repeat(4_000_000)}`, "nested more than 64 deep"],
  ["nested block lists", "- ".repeat(2_000_000), "nested more than 64 deep"],
  ["nesting by aliases", tower((alias) => `[[[[${alias}]]]]`), "nested more than 64 deep"],
  ["nested children", nested(17), "nested more than 16 deep"],
  ["an alias bomb", tower((alias) => `[${`${alias},`.repeat(9)}]`), "larger than 32 MB"],
  ["a merge bomb", tower((alias) => `{<<: [${`${alias},`.repeat(9)}]}`), "larger than 32 MB"],
  [
    "a long text used often",
    `x-a: &a ${"x".repeat(1e5)}\nenv:\n${lines(400, (n) => `  A${n}: *a`)}`,
    "larger than 32 MB",
  ],
  ["an alias inside itself", "children: &a {<<: *a}", "inside the anchor"],
  ["a second document", "children: {}\n---\njobs: {}", ":2:1: this is not valid YAML"],
  ["a flood of mistakes", "}".repeat(4_000_000), "not valid YAML"],
  ["a flood of unknown keys", lines(2000, (n) => `k${n}: 1`), "and 1975 more"],
  ["variables that are never closed", `env: {A: '${"${a:-".repeat(200_000)}'}`, "neither ${NAME} nor"],
  ["too many children", `children:\n${lines(20_001, (n) => `  a${n}: {}`)}`, "more than 20000 processes"],
  [
    "many unset variables that many children share",
    `env:\n${lines(5000, (n) => `  A${n}: \${UNSET}`)}\nchildren:\n${lines(5000, (n) => `  a${n}: {command: run}`)}`,
    "and 4975 more",
  ],
  ["too many replicas", "children: {a: {command: run, replicas: 10001}}", "from 0 to 10000"],
  [
    "too many processes",
    `children:\n${lines(500, (n) => `  a${n}: {command: run, replicas: 10000}`)}`,
    "more than 20000 processes",
  ],
])("%s is refused", (_, text, problem) => {
  expect(problemWith(text)).toContain(problem);
});

test("what is just within the limits is accepted", () => {
  expect(problemWith(nested(16))).toBeUndefined();
  const spaces = " ".repeat(1_000_000);
  expect(parseEnvFile(`A=x${spaces}y\n`).A).toBe(`x${spaces}y`);
});

test("children that share their variables share the work of checking them", () => {
  let reads = 0;
  const values = new Proxy(
    { A: "1" },
    { get: (target, name) => (name === "A" && ++reads ? target.A : undefined) },
  );
  const children = Object.fromEntries(
    ["a", "b", "c"].map((name) => [name, { command: ["run", "${A}"], env: { B: name } }]),
  );
  const { config } = resolveConfig({ env: { A: "1" }, children }, folder);
  const [shared, ...others] = config.root.children.map(({ env }) => env[0].values);
  for (const other of others) expect(other).toBe(shared);
  for (const { env } of config.root.children) env[0] = { values };
  expect(preflight(config, {})).toEqual([]);
  expect(reads).toBe(1);
});
