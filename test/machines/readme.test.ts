// Follows the README and the API page as their reader does. test/manual.test.ts checks the other pages.
import { expect, test } from "vitest";
import { SERVICE_NAMES } from "../../lib/instance/endpoints.ts";
import { blocksOf, commandsOf } from "../support/manual.ts";
import { needProgram } from "../support/programs.ts";
import { CLI, Project, ROOT } from "../support/project.ts";
import { until } from "../support/until.ts";

const API = "docs/how-to/api.md";

function shell(project, script) {
  return project.spawnProgram("sh", [
    "-ec",
    `heartwood() { "${process.execPath}" "${CLI}" "$@"; }\n${script}`,
  ]).done;
}

/** An example, moved from the default ports to the project's own. */
function onOwnPorts(project, text) {
  return text
    .replace(/(?<=:)77(\d\d)\b|\b8080\b/g, (_, offset = 20) => project.port + Number(offset))
    .replace("heartwood up", `heartwood up --port ${project.port}`);
}

/** Runs a page's lines one by one. Each must begin as the test expects, and succeed. */
function reader(project, lines) {
  return async (beginning) => {
    const line = lines.shift();
    expect(line.slice(0, beginning.length)).toBe(beginning);
    const result = await shell(project, onOwnPorts(project, line));
    expect(result, line).toMatchObject({ code: 0 });
    return result.stdout;
  };
}

async function followTheReadme(project) {
  // The last test here runs `npm start`, and test/machines/install.test.ts installs.
  const lines = commandsOf("README.md").filter((line) => !line.startsWith("npm "));
  const next = reader(project, lines);
  project.write("server.js", "console.log('Serving'); setInterval(() => {}, 1000);");
  await next("heartwood add");
  expect(await next("heartwood status")).toMatch(/web +running/);
  await until("it has printed", () => project.read(".local/state/heartwood/own/.heartwood/logs/web.log"));
  expect(await next("heartwood logs")).toContain("Serving");
  await next("heartwood down");
  await next("heartwood init");
  await next("heartwood up");
  expect(await next("heartwood logs")).toContain("Hello from Heartwood");

  project.configure(onOwnPorts(project, blocksOf("README.md", "yaml")[0]));
  await next("heartwood reload");
  const agent = await project.untilState("app/agent.1", "running");
  await next("heartwood signal");
  await project.untilReplaced(agent);
  const [, quoted] = /# "(.*)"/.exec(lines[0]);
  expect(await next("heartwood why")).toContain(quoted);
  expect(await next("heartwood check")).toBe("Nothing is wrong.\n");
  expect(await next("heartwood task submit")).toBe("3\n");
  expect(await next("heartwood job run")).toContain("succeeded");
  const link = await next("heartwood dashboard");
  const page = await fetch(link.trim(), { headers: { accept: "text/html" } });
  expect(await page.text()).toContain("<title>Heartwood");
  expect(lines).toEqual([]);
}

async function followTheApiPage(project) {
  const [setUp, ...lines] = commandsOf(API);
  project.env.TOKEN = (await shell(project, `${setUp}; echo "$TOKEN"`)).stdout.trim();
  for (const line of lines.filter((each) => each.includes("$TOKEN"))) {
    const bare = onOwnPorts(project, line.replace('-H "authorization: Bearer $TOKEN" ', ""));
    const { stdout, stderr } = await shell(project, bare);
    expect(stdout + stderr).toMatch(/Code: Unauthenticated|"code":"unauthenticated"/);
  }
  const next = reader(project, lines);
  expect(await next("grpcurl")).toContain("heartwood.supervisor.v1.SupervisorService");
  expect(await next("grpcurl")).toContain('"SERVING"');
  expect(await next("grpcurl")).toContain('"path": "app/agent.2"');
  expect(await next("grpcurl")).toContain("TASK_STATE_SUCCEEDED");
  expect(await next("curl")).toContain("app/web is running");
  expect(lines).toEqual([]);

  for (const name of SERVICE_NAMES) {
    const described = await shell(project, `grpcurl -plaintext ${project.address(name)} describe`);
    expect(described).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/heartwood\.\w+\.v1\.\w+Service is a service/),
    });
  }

  const run = (language, program, file) => {
    const [example, ...others] = blocksOf(API, language);
    expect(others).toEqual([]);
    project.write(file, onOwnPorts(project, example));
    return project.spawnProgram(program, [file]).done;
  };
  expect(await run("python", "python3", "client.py")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("app/web CHILD_STATE_RUNNING\n"),
  });
  const web = await project.child("app/web");
  expect(await run("js", process.execPath, "client.mjs")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^app\/web RUNNING$.*^3 words$/ms),
  });
  expect((await project.child("app/web")).pid).not.toBe(web.pid);
}

test("the commands and clients of the README and the API page work, and no call works without its token", async (context) => {
  for (const program of ["grpcurl", "curl", "python3"]) needProgram(context, program);
  const project = await Project.create();
  Object.assign(project.env, { BROWSER: "true" });
  await followTheReadme(project);
  await followTheApiPage(project);
  await project.ok("down");
  await until("nothing is left", () => project.processes().length === 0);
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
