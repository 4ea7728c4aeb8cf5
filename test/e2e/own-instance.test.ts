import { existsSync, readFileSync, rmSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { sleeper } from "../support/children.ts";
import { commandOf, kill } from "../support/processes.ts";
import { CLI, Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const OWN = ".local/state/heartwood/own";
const REPORT = '#!/bin/sh\necho "$0 $SECRET $FROM_FILE" >> report\nexec sleep 999\n';

function runner(project) {
  return (folder, args, env = {}) =>
    project.spawnProgram(process.execPath, [CLI, ...args], {
      cwd: project.path(folder),
      env: { ...project.env, ...env },
    }).done;
}

test("add needs no config: two at once start one instance, which is named, listed, exported and comes back", async () => {
  const files = { "a/bin/report": REPORT, "a/.env": "FROM_FILE=file", "b/bin/report": REPORT };
  const project = await Project.create(undefined, files);
  project.stateDir = project.path(`${OWN}/.heartwood`);
  const run = runner(project);
  const shellOf = (name, more) => ({ PATH: `${project.path(`${name}/bin`)}:${project.env.PATH}`, ...more });
  const naming = expect.stringContaining(`your own instance, in ${project.path(OWN)}`);
  const listed = async () => JSON.parse((await run("b", ["ls", "--json"])).stdout).instances;

  expect(await run("a", ["status"])).toMatchObject({ code: 3, stdout: "" });
  expect(await listed()).toEqual([]);
  expect(existsSync(project.path(".local"))).toBe(false);

  const added = await Promise.all([
    run(
      "a",
      ["add", "a", "--json", "--set", "env_file=.env", "--", "report", "secret-of-a"],
      shellOf("a", { SECRET: "secret-of-a" }),
    ),
    run(
      "b",
      ["add", "b", "--json", "--set", "replicas=${COUNT}", "--", "report"],
      shellOf("b", { COUNT: "1" }),
    ),
  ]);
  expect(added).toMatchObject(Array(2).fill({ code: 0, stderr: naming }));
  expect(added.filter(({ stderr }) => stderr.includes("Starting your own instance"))).toHaveLength(1);
  expect(project.processes().filter((pid) => commandOf(pid).includes("supervisor.js"))).toHaveLength(1);
  const [a, b] = added.map(({ stdout }) => JSON.parse(stdout).children[0]);
  const reports = () => ["a", "b"].map((name) => project.lines(`${name}/report`));
  const expected = [`${project.path("a/bin/report")} secret-of-a file`, `${project.path("b/bin/report")}  `];
  await until("both have reported", () => reports().flat().length === 2);
  expect(reports()).toEqual(expected.map((line) => [line]));
  expect(statSync(project.path(OWN)).mode & 0o077).toBe(0);

  const [own, ...others] = await listed();
  expect(others).toEqual([]);
  expect(own).toMatchObject({ own: true, state: "running", problems: 0 });
  expect(own.url).not.toContain(":7700");
  expect(own.children.map(({ path, pid }) => [path, pid]).sort()).toEqual([
    ["a", a.pid],
    ["b.1", b.pid],
  ]);

  const unit = await run("b", ["startup"]);
  expect(unit).toMatchObject({ code: 0, stderr: naming });
  expect(unit.stdout).not.toContain("secret-of-a");
  expect(await run("b", ["down"])).toMatchObject({ code: 0, stderr: naming });
  expect(await run("b", ["status"])).toMatchObject({ code: 3, stderr: naming });
  expect((await run("b", ["ls"])).stdout).toMatch(
    /^Your own instance .* stopped\n( {2}(a|b\.1) +stopped\n){2}$/m,
  );

  // The unit's command, with none of the shells' variables, is what brings it back after a reboot.
  const [, words] = /^ExecStart=:\S+ \S+ (.*)/m.exec(unit.stdout);
  expect(await run(".", words.split(" "))).toMatchObject({ code: 0, stderr: "" });
  await until("both have reported again", () => reports().flat().length === 4);
  expect(reports()).toEqual(expected.map((line) => [line, line]));

  // The shell makes an empty heartwood.yaml before the command runs.
  const script = `"${process.execPath}" "${CLI}" export > heartwood.yaml`;
  const exported = await project.spawnProgram("sh", ["-c", script], { cwd: project.path("b") }).done;
  expect(exported).toMatchObject({ code: 0, stderr: expect.stringContaining("it will run twice") });
  expect(project.read("b/heartwood.yaml")).not.toContain("secret-of-a");
  expect(await run("b", ["validate"], { SECRET: "x", COUNT: "2" })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("3 processes"),
  });
  expect(await run("b/bin", ["status"])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining(`Using ${project.path("b/heartwood.yaml")}`),
  });
  expect(await run("b", ["down", "--own"])).toMatchObject({ code: 0, stderr: "" });
});

test("an overlay is read again by every command that names no file, and its numbers outlast the supervisor", async () => {
  const project = await Project.create(
    { env_file: ".env", children: { web: sleeper(), debug: sleeper() } },
    {
      ".env": "COUNT=2",
      "hosts/live.yaml": 'children: {web: {replicas: "${COUNT}"}, debug: null}',
      taken: "",
    },
  );
  const [base, overlay] = ["heartwood.yaml", "hosts/live.yaml"].map((name) => project.path(name));
  const paths = async () =>
    Object.keys(await project.children()).filter((path) => !path.startsWith("system"));
  const port = ["--port", String(project.port)];
  // No registry can be written there.
  const homeless = { XDG_STATE_HOME: project.path("taken") };
  const run = runner(project);
  expect(
    await run(".", ["up", "-d", "--no-wait", ...port, "-f", ".", "-f", "hosts/live.yaml"], homeless),
  ).toMatchObject({ code: 0 });
  await project.untilState("web.2", "running");
  expect(await paths()).toEqual(["web.1", "web.2"]);
  expect((await run(".", ["ls"], homeless)).stdout).toContain(`${base} + ${overlay}  running`);

  project.write(".env", "COUNT=3");
  const { pid } = await project.supervisor.getInstance({});
  kill(pid);
  await until(
    "the supervisor is replaced",
    async () => (await project.supervisor.getInstance({})).pid !== pid,
  );
  expect(await paths()).toEqual(["web.1", "web.2"]);
  await project.ok("reload", "--no-wait");
  expect(await paths()).toEqual(["web.1", "web.2", "web.3"]);

  const [validated, alone, unit, refused] = await Promise.all([
    project.run("validate"),
    project.run("validate", "-f", "heartwood.yaml"),
    project.run("startup"),
    project.run("reload", "-f", "heartwood.yaml", "-f", "taken"),
  ]);
  expect(validated.stdout).toContain(`${base} + ${overlay} is valid: 3 processes`);
  expect(alone).toMatchObject({
    stdout: expect.stringContaining("2 processes"),
    stderr: expect.stringContaining(overlay),
  });
  expect(unit.stdout).toContain(`up --file ${base} --file ${overlay} `);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining(`runs ${base} + ${overlay}`) });

  const good = readFileSync(overlay, "utf8");
  project.write("hosts/live.yaml", "children:\n  web:\n    replicas: some");
  await expect(project.supervisor.reload({})).rejects.toThrow(`${overlay}:3:5: children.web.replicas`);
  project.write("hosts/live.yaml", good);

  await project.ok("down");
  await project.up();
  expect(await paths()).toEqual(["web.1", "web.2", "web.3"]);
  const byOverlay = await Promise.all([
    project.ok("status", "-f", overlay),
    project.ok("reload", "-f", overlay),
  ]);
  expect(byOverlay[0]).toContain("web.3");
  await project.ok("down");
  const elsewhere = () => project.spawnProgram(process.execPath, [CLI, "ls"], { cwd: "/" }).done;
  expect((await elsewhere()).stdout).toMatch(/live\.yaml +stopped\n {2}web\.1 +stopped/);
  rmSync(project.stateDir, { recursive: true });
  expect((await elsewhere()).stdout).toContain("You have no instances");
});
