import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { SERVICE_NAMES } from "../../lib/instance/endpoints.ts";
import { needProgram } from "../support/programs.ts";
import { CLI, Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

const blocksOf = (file, language) =>
  [...readFileSync(join(ROOT, file), "utf8").matchAll(/```(\w+)\n(.*?)```/gs)]
    .filter((match) => match[1] === language)
    .map((match) => match[2]);

function shell(project, script) {
  return project.spawnProgram("sh", [
    "-ec",
    `heartwood() { "${process.execPath}" "${CLI}" "$@"; }\n${script}`,
  ]).done;
}

test("the README's grpcurl and curl lines work with no .proto file, and a call without the token is refused", async (context) => {
  for (const program of ["grpcurl", "curl"]) needProgram(context, program);
  const project = await Project.start({});
  const block = blocksOf("README.md", "sh").find((text) => text.includes("grpcurl"));
  const [setUp, ...lines] = block
    .replace(/:77(\d\d)\b/g, (_, offset) => `:${project.port + Number(offset)}`)
    .trim()
    .split("\n");
  const expected = [
    "heartwood.supervisor.v1.SupervisorService",
    '"SERVING"',
    '"path": "system/gateway"',
    "system/gateway is running",
    "heartwood_breaker_state",
  ];
  expect(lines).toHaveLength(expected.length);
  for (const [index, line] of lines.entries()) {
    expect(await shell(project, `${setUp}\n${line}`)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(expected[index]),
    });
    if (!line.includes("$TOKEN")) continue;
    const { stdout, stderr } = await shell(project, line.replace('-H "authorization: Bearer $TOKEN" ', ""));
    expect(stdout + stderr).toMatch(/Code: Unauthenticated|"code":"unauthenticated"/);
  }
  for (const name of SERVICE_NAMES) {
    const described = await shell(project, `grpcurl -plaintext ${project.address(name)} describe`);
    expect(described).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/heartwood\.\w+\.v1\.\w+Service is a service/),
    });
  }
});

test("the configs in the README and the manual are valid", async () => {
  const project = await Project.create();
  const pages = ["README.md", ...["commands", "jobs", "otp", "pools"].map((name) => `docs/${name}.md`)];
  for (const config of pages.flatMap((page) => blocksOf(page, "yaml"))) {
    project.configure(config);
    expect(await project.ok("validate")).toContain("is valid");
  }
});

test("npm start runs the quickstart, what it suggests works, and Ctrl-C stops it cleanly", async () => {
  const project = await Project.create();
  Object.assign(project.env, {
    HEARTWOOD_STATE_DIR: project.stateDir,
    QUICKSTART_PORT: String(project.port + 20),
  });
  const start = project.spawnProgram("npm", ["start", "--", "--port", String(project.port)], {
    cwd: ROOT,
    detached: true,
  });
  await until(
    "the worker has hashed a file",
    () =>
      /app\/worker +\| [\da-f]{12} {2}tasks\.js/.test(start.stdout) &&
      start.stdout.includes("Heartwood is up"),
  );
  expect(await (await fetch(`http://127.0.0.1:${project.port + 20}/`)).text()).toContain("Hello");

  const [status, killWeb, why, freezeWorker, submit] = [
    ...start.stdout.matchAll(/\| {3}npx (heartwood .*)/g),
  ].map((match) => match[1]);
  const follow = async (line) => {
    const result = await shell(project, line);
    expect(result).toMatchObject({ code: 0 });
    return result.stdout;
  };
  expect(await follow(status)).toMatch(/app\/worker +running/);
  const first = await project.child("app/worker");
  await follow(killWeb);
  const second = await project.untilReplaced(first);
  expect(await follow(why)).toContain("its sibling app/web was killed by SIGKILL");
  await follow(freezeWorker);
  expect(JSON.parse(await follow(submit))).toMatchObject({
    file: "tasks.js",
    sha256: expect.stringMatching(/^[\da-f]{64}$/),
  });
  await project.untilReplaced(second);

  // A terminal signals its whole foreground group, which here is the one that this test started.
  process.kill(-start.child.pid, "SIGINT");
  expect(await start.done).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Everything has stopped"),
  });
  expect(start.stdout).not.toContain("being killed");
  expect(project.processes()).toEqual([]);
});
