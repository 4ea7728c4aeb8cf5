// Pools against APIs that limit their rate and go down. The scenarios of a test run side by side, each in its own pool.
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { parseRedisUrl } from "../../lib/config/queue.ts";
import { connect } from "../../sdk/index.ts";
import { RedisStore } from "../../services/pool-manager/store/redis/redis-store.ts";
import { perSecond, startModelApi } from "../support/model-api.ts";
import { createPools, inEachType, POOL_TYPES, poolOf, sized, startPools } from "../support/pools.ts";
import { isAlive, kill } from "../support/processes.ts";
import { ROOT } from "../support/project.ts";
import { startRedis } from "../support/redis.ts";
import { until } from "../support/until.ts";

/** Longer than a task's three attempts last. */
const OUTAGE_MS = 20_000;

const TASKS = `
import { appendFileSync, existsSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
export * from "./tasks.mjs";

const require = createRequire(${JSON.stringify(`${ROOT}/package.json`)});
const note = (file, line) => appendFileSync(file, line + "\\n");
const request = { model: "any", max_tokens: 9, messages: [{ role: "user", content: "hi" }] };

export async function anthropic(baseURL) {
  const client = new (require("@anthropic-ai/sdk").Anthropic)({ baseURL, apiKey: "none" });
  return (await client.messages.create(request)).content[0].text;
}
export async function openai(baseURL) {
  const client = new (require("openai").OpenAI)({ baseURL, apiKey: "none", maxRetries: 0 });
  return (await client.chat.completions.create(request)).choices[0].message.content;
}
export async function slowly(gate) {
  if (existsSync(gate)) return;
  await sleep(400);
  throw new Error("it is down");
}
export async function turn(n, { pool, group, attempt }) {
  note(pool + "." + group, n);
  await sleep(5);
  if (n === 1 && attempt === 1) throw new Error("not yet");
}
export async function resume(_, { saved, save, attempt }) {
  console.log("attempt", attempt, "from", saved);
  if (saved === undefined) {
    await save(1);
    process.exit(1);
  }
  if (saved > 1) return saved;
  save(2);
  throw Object.assign(new Error("later"), { retryAfter: "50ms" });
}
export function later(retryAfter) {
  note("later", retryAfter);
  throw Object.assign(new Error("not yet"), { retryAfter });
}
export async function stubborn(gate) {
  note(gate, process.pid);
  while (!existsSync(gate + ".open")) await sleep(10);
}
`;

const SCRIPT = `#!/bin/sh
[ "$HEARTWOOD_TASK" = never ] && exit 65
step=$(cat "$HEARTWOOD_TASK_SAVED" 2>/dev/null || echo 0)
echo "from $step in $HEARTWOOD_TASK_GROUP" >&2
echo $((step + 1)) > "$HEARTWOOD_TASK_SAVE"
case $step in
  0) until cmp -s "$HEARTWOOD_TASK_SAVE" "$HEARTWOOD_TASK_SAVED"; do sleep 0.05; done; kill -9 $PPID ;;
  1) echo 50ms > "$HEARTWOOD_TASK_RETRY_AFTER"; exit 75 ;;
  2) echo "0.5 half way" > "$HEARTWOOD_TASK_PROGRESS"; until [ -e exec.open ]; do sleep 0.05; done; echo $step ;;
esac
`;

/** Sets the pool-manager's clock ahead by the hours in a file. */
const CLOCK = `
const { existsSync, readFileSync } = require("node:fs");
if (/pool-manager/.test(process.argv[1]) && existsSync(__dirname + "/hours")) {
  const [now, aheadMs] = [Date.now, readFileSync(__dirname + "/hours", "utf8") * 3_600_000];
  Date.now = () => now() + aheadMs;
}`;

const FILES = { "work.mjs": TASKS, "task.sh": SCRIPT };
const QUICK = { retry: { delay: "20ms" } };
const one = (settings) => ({ module: "./work.mjs", ...sized(1), ...settings });
const many = (settings) => one({ pool_type: "async", ...settings });
const allSucceeded = (count, more) => Array(count).fill({ state: "succeeded", ...more });
const runEach = (project, scenarios) =>
  Promise.all(Object.entries(scenarios).map(([name, scenario]) => scenario(poolOf(project, name), name)));

test("rate limits and outages cost no task, and a waiting command says what is going on", async () => {
  const project = await startPools(
    {
      anthropic: many({ max_attempts: 1 }),
      openai: many({ max_attempts: 1 }),
      outage: many(),
      slow: one({ retry: { delay: "100ms" } }),
      bad: one(),
    },
    {},
    FILES,
  );
  const limited = (headers) => async (pool, name) => {
    const api = await startModelApi(perSecond(5, headers));
    expect(await pool.runAll(name, Array(60).fill(api.url))).toMatchObject(
      allSucceeded(60, { result: "hello", attempts: 1 }),
    );
    // Had the pool not slowed down, each second would have brought a try from every task that was left: 390 in all.
    const callsPerTry = name === "anthropic" ? 3 : 1;
    expect(api.statuses.length).toBeLessThan(250 * callsPerTry);
  };
  await runEach(project, {
    anthropic: limited(),
    openai: limited({}),
    async outage(pool) {
      let isDown = true;
      const api = await startModelApi(() => (isDown ? [500] : undefined));
      const outage = sleep(OUTAGE_MS);
      const ids = await pool.submitAll("openai", Array(100).fill(api.url));
      const waiting = project.spawn("task", "wait", ids[0]);
      await until("the command says why", () => /its breaker is open.*500 not now/.test(waiting.stderr));
      expect((await project.run("check")).stdout).toMatch(
        /pools\/outage is failing: its breaker\s+is\s+open/,
      );
      expect((await project.run("why", "pools/outage")).stdout).toMatch(/breaker\s+is\s+open/);
      expect(await project.metrics("pool-manager")).toContain('heartwood_pool_breaker_open{pool="outage"} 1');
      await outage;
      isDown = false;
      expect(await pool.waitAll(ids)).toMatchObject(allSucceeded(100));
      await pool.until("is well", ({ state, breaker }) => state === "running" && !breaker.open);
      expect((await waiting.done).code).toBe(0);
    },
    async slow(pool) {
      const ids = await pool.submitAll("slowly", Array(20).fill("mended"));
      await pool.until("has an open breaker", ({ breaker }) => breaker.open);
      project.write("mended", "");
      expect(await pool.waitAll(ids)).toMatchObject(allSucceeded(20));
    },
    async bad(pool) {
      await pool.submitAll("fail", Array(100).fill("bad"));
      expect(await pool.runAll("echo", Array(20).fill(1))).toMatchObject(allSucceeded(20));
    },
  });
});

test("groups, checkpoints, logs and bulk changes work in both kinds of queue", async (context) => {
  const redis = await startRedis(context);
  const grouped = { max_per_group: 1, ...QUICK };
  const project = await startPools(
    {
      ...inEachType((type) =>
        one({ ...QUICK, pool_type: type, queue: type === "async" ? redis.url : undefined }),
      ),
      exec: { module: undefined, exec: "./task.sh", ...sized(1), ...QUICK },
      local: many(grouped),
      shared: many({ ...grouped, queue: redis.url }),
    },
    {},
    FILES,
  );
  const { tasks, close } = connect({ stateDir: project.stateDir });
  onTestFinished(close);
  const resumes = async (pool) => {
    const task = await pool.run("resume");
    expect(task).toMatchObject({ state: "succeeded", result: 2, attempts: 2 });
    await until("its last attempt's line is shown", async () =>
      /\nlog +(.*\n +)?attempt 2 from 2\n$/.test(await project.ok("task", "get", task.id)),
    );
  };
  const groups = async (pool, name) => {
    const ids = [];
    for (const group of "ab") ids.push(...(await tasks.submitAll(name, "turn", [0, 1, 2, 3], { group })));
    await pool.waitAll(ids);
    expect([..."ab"].map((group) => project.lines(`${name}.${group}`).join(""))).toEqual(["01123", "01123"]);

    const submit = (group) => project.ok("task", "submit", name, "refuse", "--group", group);
    await pool.waitAll([await submit("a"), await submit("a"), await submit("b")].map((id) => id.trim()));
    expect((await project.json("task", "list", name, "--state", "dead", "--group", "b")).tasks).toMatchObject(
      [{ group: "b" }],
    );
    expect(await project.ok("task", "discard", "--pool", name, "--all", "--group", "a")).toContain(
      "2 dead tasks",
    );
    await tasks.submitAll(name, "echo", [1, 2, 3], { group: "c", delay: "1h" });
    await expect(tasks.cancelAll(name, { group: undefined })).rejects.toThrow("group");
    expect([
      await tasks.cancelAll(name, { group: "a" }),
      await tasks.cancelAll(name, { group: "c" }),
    ]).toEqual([0, 3]);
    expect([await tasks.retryAll(name, { name: "echo" }), await tasks.discardAll(name)]).toEqual([0, 1]);
  };
  await runEach(project, {
    ...Object.fromEntries(POOL_TYPES.map((type) => [type, resumes])),
    local: groups,
    shared: groups,
    async exec(pool) {
      const id = await pool.submit("steps", null, { group: "g" });
      await until("it shows its place", async () =>
        /progress +50% half way\n.*group +g\n.*checkpoint +3\n.*from 2 in g\n$/s.test(
          await project.ok("task", "get", id),
        ),
      );
      project.write("exec.open", "");
      expect(await pool.wait(id)).toMatchObject({ result: 2, attempts: 2 });
      expect(await pool.run("never")).toMatchObject({ state: "dead", attempts: 1 });
    },
  });
});

test("a rate and an open breaker outlast the pool-manager, and a hung start is named", async () => {
  const gate = { command: "until [ -e go ]; do sleep 0.1; done; echo up; sleep 1000", ready: { log: "up" } };
  const pools = { capped: many({ rate: { max: 3, per: "1h" } }), broken: one({ breaker: { failures: 2 } }) };
  const project = await createPools(pools, { children: { gate } }, FILES);
  await project.ok("up", "-d", "--no-wait", "--port", String(project.port));
  project.write("five.jsonl", "1\n2\n3\n4\n5\n");
  const waiting = project.spawn("task", "submit", "capped", "echo", "--from", "five.jsonl", "--wait");
  await until("it names the child", () => waiting.stderr.includes("not ready yet: gate"));
  project.write("go", "");
  const [capped, broken] = Object.keys(pools).map((name) => poolOf(project, name));
  await broken.submitAll("fail", ["a", "b", "c"]);
  const { breaker } = await broken.until("is failing", ({ state }) => state === "failing");
  await until("it names the rate", () => waiting.stderr.includes("its rate lets only 3 start in 1h"));
  await project.untilReplaced(await project.kill("system/pool-manager"));
  expect(
    await capped.until("is held back", ({ workers, rate }) => workers === 1 && rate.reached),
  ).toMatchObject({ succeeded: 3, queued: 2 });
  expect(await broken.until("answers", () => true)).toMatchObject({
    state: "failing",
    dead: 0,
    breaker: { openTime: breaker.openTime },
  });
  await project.ok("task", "cancel", "--pool", "capped", "--all");
  expect((await waiting.done).code).toBe(1);
});

test("a killed worker, a task that ignores its cancel and one that kills hosts hold no pool up", async (context) => {
  const redis = await startRedis(context);
  const project = await startPools(
    { killed: many(), stubborn: many(), hosts: { module: undefined, queue: redis.url, ...QUICK } },
    {},
    FILES,
  );
  await runEach(project, {
    async killed(pool) {
      const ids = await pool.submitAll("hold", Array(99).fill("killed"));
      await until("all run", () => project.lines("killed").length === 99);
      kill(Number(project.lines("killed")[0]));
      await until("all run together again", () => project.lines("killed").length === 198);
      expect((await pool.wait(await pool.submit("echo", 1, { priority: 9 }))).result).toBe(1);
      project.write("killed.open", "");
      expect(await pool.waitAll(ids)).toMatchObject(allSucceeded(99, { attempts: 1 }));
    },
    async stubborn(pool) {
      const [long, deaf] = [await pool.begin("hold", "long"), await pool.begin("stubborn", "deaf")];
      await pool.client.cancelTask({ id: deaf.id });
      await pool.client.retryTask({ id: deaf.id });
      await until(
        "another worker serves the pool",
        async () => (await pool.run("whoami")).result !== `${deaf.pid}/0`,
      );
      expect(project.lines("deaf")).toHaveLength(1);
      long.open();
      await until("it runs again", () => project.lines("deaf").length === 2);
      expect(isAlive(deaf.pid)).toBe(false);
      deaf.open();
      expect(await pool.waitAll([long.id, deaf.id])).toMatchObject(allSucceeded(2, { attempts: 1 }));
    },
    async hosts(pool, name) {
      const id = await pool.submit("any");
      const admin = new Redis(redis.connection);
      onTestFinished(() => admin.disconnect());
      let deaths = 0;
      await until("it is dead", async () => {
        // A host takes the task and is never heard from again. Its lock is ended at once, to save the wait.
        const host = new RedisStore({ address: parseRedisUrl(redis.url), host: `host${deaths}`, warn() {} });
        const claims = [false, true].map((isolated) => host.claim(name, { worker: "w", count: 1, isolated }));
        const leases = (await Promise.all(claims)).flat();
        await host.close();
        if (leases.length > 0) deaths += await admin.del(`heartwood:${name}/lock:${id.split(".")[1]}`);
        return (await pool.get(id)).state === "dead";
      });
      expect([deaths, (await pool.get(id)).error.message]).toEqual([4, "its worker went down with its host"]);
    },
  });
});

test("a task that takes its own host down each time that it comes up ends as dead", async () => {
  const project = await startPools({ p: { ...sized(1), max_attempts: 1 } });
  const id = await poolOf(project, "p").submit("deaf", "gate");
  for (const starts of [1, 2]) {
    await until("it runs", () => project.lines("gate").length === starts);
    const pids = project.processes();
    for (const signal of ["SIGSTOP", "SIGKILL"]) for (const pid of pids) kill(pid, signal);
    await until("all are gone", () => !pids.some(isAlive));
    await project.up();
  }
  expect(await poolOf(project, "p").wait(id)).toMatchObject({ state: "dead", attempts: 1 });
});

test("a task that has been put off for a day is a problem, and then loses its attempts", async () => {
  const project = await createPools({ p: one({ max_attempts: 1 }) }, {}, { ...FILES, "clock.cjs": CLOCK });
  project.env.NODE_OPTIONS = `--require ${project.path("clock.cjs")}`;
  await project.up();
  const pool = poolOf(project, "p");
  const skipTo = async (hours) => {
    project.write("hours", String(hours));
    await project.untilReplaced(await project.kill("system/pool-manager"));
  };
  const id = await pool.submit("later", "20h");
  await until("it is put off", async () => (await pool.get(id)).state === "delayed");
  await skipTo(21);
  await until(
    "it is put off again",
    async () => project.lines("later").length === 2 && (await pool.get(id)).state === "delayed",
  );
  expect(await pool.until("answers", () => true)).toMatchObject({ state: "running", overdue: 0 });
  await skipTo(25);
  await until("check says so", async () =>
    /put\s+off\s+for\s+over\s+a\s+day/.test((await project.run("check")).stdout),
  );
  await skipTo(42);
  expect(await pool.wait(id)).toMatchObject({
    state: "dead",
    error: { message: "it has been put off for over a day: not yet" },
  });
});
