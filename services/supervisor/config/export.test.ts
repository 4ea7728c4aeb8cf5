import { execFileSync } from "node:child_process";
import { tmpdir } from "node:os";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { ownConfigFile } from "../../../lib/instance/registry.ts";
import { loadText } from "../../../test/support/config.ts";
import { exportConfig } from "./export.ts";
import { effectiveOf } from "./settings.ts";

const settingsOf = (written, added = [], more = {}) => ({
  file: "/app/heartwood.yaml",
  written,
  added,
  scales: [],
  ...more,
});

test("what is exported loads as the same tree, with added children and scales", () => {
  const settings = settingsOf(
    {
      env: {
        A: "1.10",
        B: "007",
        C: "true",
        D: "",
        E: "a\nb",
        F: "C:\\bin",
        G: "“a”",
        H: "null",
        "<<": "x",
        80: "80",
      },
      children: { z: { command: "a | b" }, app: { children: { y: { command: ["x", "8080", "$${"] } } } },
      worker_pools: { p: null, q: { exec: ["wc"] } },
      jobs: { j: { task: { pool: "p", name: "n", data: { id: "42", n: 42, none: null } } } },
    },
    [
      { path: "app/b", definition: { cwd: "/w", command: ["b"], replicas: 2 } },
      { path: "gone/c", definition: { command: ["c"] } },
    ],
    { scales: [{ path: "z", replicas: 3 }] },
  );
  const { yaml, notes, addedPaths } = exportConfig(settings);
  expect(loadText(yaml)).toEqual({ ...effectiveOf(settings).config, folder: "" });
  expect(addedPaths).toEqual(["app/b"]);
  expect(notes).toEqual([expect.stringContaining("/app"), expect.stringContaining("left out: gone/c")]);
});

test("a number that was filled in is exported as its variable, unless it has been scaled since", () => {
  const template = (name) => ({ at: ["children", name, "replicas"], text: "${N}" });
  const children = { a: { command: "x", replicas: "47" }, b: { command: "x", replicas: "47" } };
  const added = {
    path: "c",
    definition: { command: "x", port: "47" },
    templates: [{ at: ["port"], text: "${N}" }],
  };
  const more = { templates: [template("a"), template("b")], scales: [{ path: "b", replicas: 2 }] };
  expect(parse(exportConfig(settingsOf({ children }, [added], more)).yaml).children).toMatchObject({
    a: { replicas: "${N}" },
    b: { replicas: 2 },
    c: { port: "${N}" },
  });
});

test("a value that the shell put into an added child is exported as its variable", () => {
  const environment = {
    KEY: "s3cret+(key)",
    LONGER: "s3cret+(key)-2",
    PIN: "12",
    UNUSED: "not-in-the-output",
    DIR: tmpdir(),
  };
  const definition = {
    command: [`${tmpdir()}/app`, "--key=s3cret+(key)", "s3cret+(key)-2", "12"],
    env: { PIN: "12", URL: "redis://:s3cret+(key)@db", MODE: "production" },
    ready: { http: "http://127.0.0.1/?key=s3cret+(key)" },
  };
  const { yaml, notes } = exportConfig(settingsOf({}, [{ path: "a", definition, environment }]));
  expect(parse(yaml).children.a).toEqual({
    command: [`${tmpdir()}/app`, "--key=${KEY}", "${LONGER}", 12],
    env: { PIN: "${PIN}", URL: "redis://:${KEY}@db", MODE: "production" },
    ready: { http: "http://127.0.0.1/?key=${KEY}" },
  });
  expect(notes.at(-1)).toContain("KEY, LONGER, PIN.");
  expect(yaml).not.toMatch(/s3cret|not-in-the-output/);
});

test.skipIf(process.platform === "win32")(
  "a shell string gives the same words with its variables put back",
  () => {
    const environment = { KEY: "s3cret-key" };
    const command = `printf '%s\\n' s3cret-key 'a s3cret-key b' "it's s3cret-key" \\' s3cret-key`;
    const exported = parse(
      exportConfig(settingsOf({}, [{ path: "a", definition: { command }, environment }])).yaml,
    ).children.a.command;
    const run = (script) => execFileSync("/bin/sh", ["-c", script], { env: environment, encoding: "utf8" });
    expect(exported).not.toContain("s3cret");
    expect(run(exported)).toBe(run(command));
  },
);

test("an export of the user's own instance names the settings that come along, and is not to be saved over them", () => {
  const notesOf = (written) => exportConfig(settingsOf(written, [], { file: ownConfigFile() })).notes;
  expect(notesOf({ children: {} })).toEqual([]);
  expect(notesOf({ api: { port: 9000 } })).toEqual([
    expect.stringContaining(`includes what is in ${ownConfigFile()}`),
  ]);
});
