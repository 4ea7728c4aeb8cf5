// What outlasts a task, a child or the pool-manager, and what must not.
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { RouterService } from "../../gen/heartwood/router/v1/router_pb.ts";
import { createPools, inEachType, POOL_TYPES, poolOf, sized, startPools } from "../support/pools.ts";
import { isAlive } from "../support/processes.ts";
import { CLI } from "../support/project.ts";
import { until } from "../support/until.ts";

const TASKS = `
import { exec, execSync, spawn } from "node:child_process";
import { promisify } from "node:util";

const loaded = spawn("sleep", ["600"]);
const orphan = () => promisify(exec)("setsid sleep 600 >/dev/null 2>&1 & echo $!", { env: { PATH: process.env.PATH } });

const bare = (prefix) => Number(execSync(\`\${prefix} 'setsid sleep 600 >/dev/null 2>&1 & echo $!'\`));
const daemon = process.env.HEARTWOOD_PORTABLE || bare("env -i sh -c");

export const own = () => loaded.pid;
export const shed = () => [daemon, bare("env -i sh -c"), ...(process.getuid() === 0 ? [bare("su - -c")] : [])];
export async function leave() {
  const helper = spawn("sleep", ["600"]);
  helper.unref();
  return { kept: helper.pid, left: [spawn("env", ["-i", "/bin/sleep", "600"]).pid, Number((await orphan()).stdout)] };
}
export const hang = (file) => new Promise((end) => spawn("sh", ["-c", \`echo $$ >\${file}; exec sleep 600\`]).on("exit", end));
export const block = (file) => execSync(\`echo $$ >\${file}; exec sleep 600\`);
`;

const CLOCK = `
if (/pool-manager/.test(process.argv[1]) && require("node:fs").existsSync(__dirname + "/later")) {
  const { now } = Date;
  Date.now = () => now() + 3_600_000;
}`;

test.for([{}, { HEARTWOOD_PORTABLE: "1" }])(
  "a task's subprocesses end with its attempt in every pool type, with %o",
  async (env) => {
    const pools = {
      ...inEachType(() => ({ ...sized(1), module: "./spawning.mjs" })),
      exec: {
        ...sized(1),
        module: undefined,
        exec: "setsid sh -c 'echo $$; exec sleep 600 >&-' | cat >pid & until test -s pid; do sleep .01; done; cat pid",
      },
    };
    const project = await startPools(pools, { env }, { "spawning.mjs": TASKS });
    expect(isAlive((await poolOf(project, "exec").run("any")).result)).toBe(false);
    const inType = async (type) => {
      const pool = poolOf(project, type);
      const { result: own } = await pool.run("own");
      if (!env.HEARTWOOD_PORTABLE) {
        const [daemon, ...bare] = (await pool.run("shed")).result;
        await until("what lost both its parent and its environment is gone", () => !bare.some(isAlive));
        expect(isAlive(daemon)).toBe(true);
      }
      const other = type === "async" && (await pool.begin("hang", "neighbour"));
      const { kept, left } = (await pool.run("leave")).result;
      expect([own, kept, ...left].map(isAlive)).toEqual([true, true, false, false]);
      for (const task of type === "thread" ? ["hang", "block"] : ["hang"]) {
        const { id, pid } = await pool.begin(task, `${type}.${task}`);
        await pool.client.cancelTask({ id });
        await until(`${type} has ended and reaped it`, () => !existsSync(`/proc/${pid}`));
      }
      if (other) {
        expect(isAlive(other.pid)).toBe(true);
        await pool.client.cancelTask({ id: other.id });
      } else await until("what its thread or process had is gone", () => ![own, kept].some(isAlive));
    };
    await Promise.all(POOL_TYPES.map(inType));
    expect((await project.child("pools/thread/worker.1")).restarts).toBe(0);
  },
);

test("a timeout holds across a killed pool-manager, a removed child's token is refused, and a long list is streamed", async () => {
  const project = await createPools(
    { p: { ...sized(1), task_timeout: "1h", max_attempts: 1 }, idle: { module: undefined } },
    {},
    { "clock.cjs": CLOCK },
  );
  project.env.NODE_OPTIONS = `--require ${project.path("clock.cjs")}`;
  await project.up();
  const [pool, idle] = [poolOf(project, "p"), poolOf(project, "idle")];

  await project.ok("add", "guest", "--", "sh", "-c", "echo $HEARTWOOD_TOKEN >token; exec sleep 600");
  const token = await until("it tells its token", () => project.lines("token")[0]);
  const router = project.client("gateway", RouterService);
  const submit = () => pool.client.submitTasks({ pool: "p", tasks: [{ name: "echo" }] }, { token });
  const [id] = (await submit()).ids;
  const calls = [
    submit,
    () => pool.client.getTask({ id }, { token }),
    () => router.publish({ topic: "news" }, { token }),
  ];
  for (const call of calls) await call();
  await project.ok("remove", "guest");
  for (const call of calls)
    await until("it is refused", () =>
      call().then(
        () => false,
        ({ reason }) => reason === "REMOVED_CHILD",
      ),
    );

  // The next pool-manager's wall clock is an hour ahead, as if the task had run for that long.
  const held = await pool.begin("hold", "gate");
  project.write("later", "");
  await project.kill("system/pool-manager");
  expect(await pool.wait(held.id)).toMatchObject({
    state: "dead",
    error: { message: "it timed out after 3600 s" },
  });

  const count = 40_000;
  await idle.submitAll("n".repeat(250), Array(count).fill(0));
  const list = (...flags) =>
    project.spawnProgram(process.execPath, ["--max-old-space-size=24", CLI, "task", "list", "idle", ...flags])
      .done;
  const [text, json] = await Promise.all([list(), list("--json")]);
  expect(text.stdout.match(/^ID |^idle\./gm)).toHaveLength(count + 1);
  expect(JSON.parse(json.stdout)).toMatchObject({ tasks: { length: count }, nextPageToken: "" });
});
