// The promises hold while the project, its release link, Node.js or Heartwood's own installation changes.
import { once } from "node:events";
import { cpSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { sleeper } from "../support/children.ts";
import { CONFIG, countersOf, killHeartwood } from "../support/damage.ts";
import { isAlive } from "../support/processes.ts";
import { cannotRun, needRoot } from "../support/programs.ts";
import { CLI, Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/** Runs a script in which `hw` is the command, and returns what it printed. It must succeed. */
async function shell(project, script, ...wrapper) {
  const line = `set -e; hw() { "${process.execPath}" "${CLI}" "$@"; }; ${script}`;
  const [program, ...args] = [...wrapper, "sh", "-c", line];
  const { code, stdout, stderr } = await project.spawnProgram(program, args).done;
  expect({ code, script, stderr }).toMatchObject({ code: 0 });
  return stdout;
}

test("a release link is followed, and the state goes along with it", async () => {
  const project = await Project.create();
  const config = JSON.stringify({
    ...CONFIG,
    children: { app: { command: 'cat version >> "$TEST_FOLDER/ran"; exec sleep 1000' } },
  });
  for (const name of ["r1", "r2", "r3"]) {
    project.write(`${name}/heartwood.yaml`, config);
    project.write(`${name}/version`, `${name}\n`);
  }
  symlinkSync("r1", project.path("current"));
  project.stateDir = project.path("current/.heartwood");
  const submit = "hw stop pools/slow >/dev/null; hw task submit slow echo --data 7";
  const id = await shell(project, `cd current; hw up -d --port ${project.port} >/dev/null; ${submit}`);

  // This shell is still in r1.
  await shell(project, "cd current; ln -sfn r2 ../current; hw reload; hw restart app");
  await shell(project, "rm -r r1; hw restart app -f current/heartwood.yaml; hw check -f current");
  await shell(project, "cd current; hw down; cd ..; ln -sfn r3 current; cd current; hw up -d; rm -r ../r2");
  expect(project.lines("ran")).toEqual(["r1", "r2", "r2", "r3"]);
  expect(await shell(project, `cd current; touch go; hw task wait ${id}`)).toBe("7\n");
});

test("a watched link is followed, and `..` may start from either end of the project's link", async () => {
  const app = { command: "cat ../site/page near; exec sleep 1000", cwd: "../common", watch: ["../../site"] };
  const project = await Project.create(undefined, {
    "releases/r1/heartwood.yaml": JSON.stringify({ children: { app } }),
    "common/near": "beside the link\n",
    "blue/page": "blue\n",
    "green/page": "green\n",
  });
  project.stateDir = project.path("current/.heartwood");
  await shell(
    project,
    `ln -s releases/r1 current; ln -s blue site; cd current; hw up -d --port ${project.port}`,
  );
  const logs = () => shell(project, "cd current; hw logs app --raw");
  expect(await logs()).toBe("blue\nbeside the link\n");
  await shell(project, "ln -sfn green site");
  await until("it has restarted on the new folder", async () => (await logs()).includes("green\n"));
  await until("and follows that one", async () => {
    project.write("green/page", "greener\n");
    return (await logs()).includes("greener\n");
  });
});

test("a project that is moved after Heartwood was killed gets no second copy, and a copy of it is left alone", async () => {
  const project = await Project.create(undefined, { "old/heartwood.yaml": JSON.stringify(CONFIG) });
  project.stateDir = project.path("new/.heartwood");
  await project.ok("up", "-d", "-f", "old", "--port", String(project.port));
  const [first] = countersOf(project);
  await killHeartwood(project);
  await shell(project, "cp -a old copy; mv old new");
  expect(
    (await project.run("down", "-f", "copy/heartwood.yaml", "--state-dir", "copy/.heartwood")).code,
  ).toBe(3);
  expect(isAlive(first)).toBe(true);
  await project.ok("up", "-d", "-f", "new");
  expect([isAlive(first), countersOf(project).length]).toEqual([false, 1]);

  // A move to another file system is a copy and a removal.
  await killHeartwood(project);
  await shell(project, "cp -a new far; rm -r new; hw up -d -f far");
  expect(countersOf(project)).toHaveLength(1);
  await project.ok("down", "-f", "far");
});

test("two instances whose state folders have the same path in different mounts never meet", async (context) => {
  needRoot(context);
  const project = await Project.start(CONFIG);
  if ((await project.spawnProgram("unshare", ["--mount", "true"]).done).code !== 0)
    cannotRun(context, "it needs a mount namespace");
  const counters = countersOf(project);
  const inside = `mount -t tmpfs tmpfs .heartwood; hw up -d --port ${project.port + 20}; hw down`;
  await shell(project, inside, "unshare", "--mount");
  expect(countersOf(project)).toEqual(counters);
  await project.ok("check");
});

test.for(["another is on the PATH", "there is no other"])(
  "when its Node.js is removed and %s, it goes on",
  async (how) => {
    const project = await Project.create({ ...CONFIG, children: { child: sleeper() } }, { go: "" });
    mkdirSync(project.path("bin"));
    const node = project.path("bin/node");
    cpSync(process.execPath, node);
    for (const name of ["sleep", "cat"]) symlinkSync(`/bin/${name}`, project.path(`bin/${name}`));
    const env = { ...project.env, ...(how === "there is no other" && { PATH: project.path("bin") }) };
    await project.spawnProgram(node, [CLI, "up", "-d", "--port", String(project.port)], { env }).done;
    const { pid } = await project.child("child");
    rmSync(node);
    for (const path of ["system/gateway", "system/supervisor"])
      await project.untilReplaced(await project.kill(path));
    expect(await project.ok("task", "submit", "slow", "echo", "--data", "7", "--wait")).toBe("7\n");
    await project.ok("upgrade");
    expect((await project.child("child")).pid).toBe(pid);
  },
);

test("when no supervisor can start, upgrade takes the children over, and down --kill ends them", async () => {
  const strand = async () => {
    const project = await Project.create({ children: { child: sleeper() } });
    await project.install("old")("up", "-d", "--port", String(project.port));
    const { pid } = await project.child("child");
    rmSync(project.path("old"), { recursive: true });
    await project.kill("system/supervisor");
    return { project, pid };
  };
  const upgrade = async ({ project, pid }) => {
    await project.ok("upgrade");
    expect((await project.child("child")).pid).toBe(pid);
    await project.ok("check");
  };
  const down = async ({ project }) => {
    await project.ok("down", "--kill");
    expect(project.processes()).toEqual([]);
  };
  await Promise.all([strand().then(upgrade), strand().then(down)]);
});

test("services whose installation has been removed still answer their first scrape, call and frame", async () => {
  const project = await Project.create({ children: { child: sleeper() } });
  await project.install("old")("up", "-d", "--port", String(project.port));
  rmSync(project.path("old"), { recursive: true });

  expect(await project.metrics("supervisor")).toContain("heartwood_problems");
  const gateway = `http://${project.address("gateway", "http")}`;
  const answer = await fetch(`${gateway}/heartwood.supervisor.v1.SupervisorService/ListChildren`, {
    method: "POST",
    headers: { authorization: `Bearer ${project.token}`, "content-type": "application/json" },
    body: "{}",
  });
  expect(await answer.text()).toContain('"path":"child"');

  const socket = connect(join(project.stateDir, "router.sock"));
  onTestFinished(() => void socket.destroy());
  const frame = Buffer.from(`....${JSON.stringify({ token: project.token })}`);
  frame.writeUInt32LE(frame.length - 4);
  socket.write(frame);
  expect(String(await once(socket, "data"))).toContain('"type":"RESPONSE"');
});

test("a supervisor whose installation has been removed still opens its first terminal, and searches a log", async () => {
  const project = await Project.create({
    children: {
      child: { command: "echo hay; echo needle; exec sleep 600", ready: { log: "needle" } },
      coder: { command: "echo prompt; exec cat", tty: true, ready: { log: "prompt" }, enabled: false },
    },
  });
  await project.install("old")("up", "-d", "--port", String(project.port));
  rmSync(project.path("old"), { recursive: true });

  const search = await project.run("logs", "child", "--grep", "ne+dle");
  expect.soft(search).toMatchObject({ code: 0, stdout: expect.stringMatching(/^.*needle\n$/) });
  await project.ok("start", "coder");
  await project.untilState("coder", "running");
});

test("a Node.js server still gets its held socket when the installation has been removed", async () => {
  const server = 'http.createServer((_, reply) => reply.end("hello")).listen(process.env.PORT)';
  const project = await Project.create(({ port }) => ({
    children: { web: { command: [process.execPath, "-e", server], listen: port + 20, enabled: false } },
  }));
  await project.install("old")("up", "-d", "--port", String(project.port));
  rmSync(project.path("old"), { recursive: true });

  await project.ok("start", "web");
  expect(await (await fetch(`http://127.0.0.1:${project.port + 20}`)).text()).toBe("hello");
});
