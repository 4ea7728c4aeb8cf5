import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { MAX_DATA_BYTES } from "../../lib/tasks/limits.ts";
import { poolOf, sized, startPools } from "../support/pools.ts";
import { needProgram } from "../support/programs.ts";
import { CLI } from "../support/project.ts";
import { until } from "../support/until.ts";

const linesOf = (text) => text.split("\n").slice(0, -1);

test("submit prints ids or results in input order, and bad input submits nothing", async () => {
  const project = await startPools({
    p: { pool_type: "async", max_attempts: 1 },
    idle: { module: undefined, max_queued: 1001 },
  });
  const submit = (...args) => project.run("task", "submit", ...args);

  writeFileSync(project.path("naps.jsonl"), Buffer.from("\ufeff200\r\n\r\n0\r\n", "utf16le"));
  const ids = linesOf((await submit("p", "nap", "--from", "naps.jsonl", "--key", "k")).stdout);
  expect(new Set(ids).size).toBe(2);
  expect(linesOf((await submit("p", "nap", "--from", "naps.jsonl", "--key", "k")).stdout)).toEqual(ids);
  expect(await project.ok("task", "wait", ...ids, ids[0])).toBe('"rested"\n'.repeat(3));

  const numbers = Array.from({ length: 2500 }, (_, n) => n);
  project.write("numbers.jsonl", numbers.join("\n"));
  expect(await submit("p", "square", "--from", "numbers.jsonl", "--wait")).toMatchObject({
    code: 0,
    stdout: numbers.map((n) => `${n * n}\n`).join(""),
    stderr: "",
  });

  project.write("sizes.jsonl", `2\n${MAX_DATA_BYTES + 1}\n1\n`);
  const mixed = await submit("p", "large", "--from", "sizes.jsonl", "--wait");
  expect(linesOf(mixed.stdout).map((line) => JSON.parse(line))).toMatchObject([
    { base64: "AAA=" },
    { error: { state: "dead", message: expect.stringContaining("the limit is 4.0 MB") } },
    { base64: "AA==" },
  ]);
  expect(mixed).toMatchObject({ code: 1, stderr: expect.stringContaining("1 of 3 tasks did not succeed") });
  expect((await submit("p", "echo", "--bytes", "sizes.jsonl", "--wait", "--raw")).stdout).toBe(
    project.read("sizes.jsonl"),
  );

  project.write("bad.jsonl", '1\n\n{"a":\n2\n');
  project.write("huge.jsonl", `"${"x".repeat(MAX_DATA_BYTES)}"`);
  for (const [args, code, message] of [
    [["idle", "t", "--from", "bad.jsonl"], 2, "line 3 of bad.jsonl is not JSON"],
    [["idle", "t", "--from", "huge.jsonl"], 2, "line 1 of huge.jsonl is 4194306 bytes"],
    [["idle", "t", "--from", "absent"], 2, "no such file"],
    [["idle", "t", "--data", "{a}"], 2, "--data is not JSON"],
    [["nope", "t"], 1, 'there is no pool "nope"; the pools are'],
  ]) {
    expect(await submit(...args)).toMatchObject({
      code,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
  }
  const partial = await submit("idle", "t", "--from", "numbers.jsonl");
  expect(partial.stderr).toMatch(/max_queued of 1001\n.*first 1000 of 2500 tasks were accepted/);
  const listed = await project.json("task", "list", "idle");
  expect([partial.code, listed.tasks.map(({ id }) => id)]).toEqual([1, linesOf(partial.stdout)]);
});

test("a task can be read, listed, cancelled and retried, and its text cannot drive the terminal", async () => {
  const project = await startPools({ p: { ...sized(1), max_attempts: 1 } });
  const pool = poolOf(project, "p");
  const dead = await pool.run("fail", "bad \u001b[2J input");
  const shown = await project.ok("task", "get", dead.id);
  expect(shown).toMatch(/state +dead\n/);
  expect(shown).toMatch(/error +bad \\x1b\[2J input\nstack +TypeError: .*\n +at .*fail .*tasks\.mjs:\d+/);

  const held = await pool.begin("hold", "gate");
  await until("it reports progress", async () => (await pool.get(held.id)).progress);
  const submit = async (...args) => (await project.ok("task", "submit", "p", "log", ...args)).trim();
  const delayed = await submit("--delay", "1h");
  const ids = [
    await submit("--data", '"low"', "--priority", "-1"),
    await submit("--data", '"high"', "--priority", "5"),
  ];
  expect(await project.ok("task", "list", "p", "--state", "running")).toMatch(
    /^ID.*\n\S+ +hold +running +1 .* 25% holding\n$/,
  );
  expect((await project.json("task", "list", "p", "-n", "2")).tasks).toMatchObject([
    { state: "TASK_STATE_DEAD" },
    { id: held.id },
  ]);
  expect(await project.ok("pools")).toMatch(/\np +prefork +running +1 \(1-1\) +2 +1 +1 +0 +1 +0\n/);

  await project.ok("task", "cancel", delayed);
  expect(await project.run("task", "wait", delayed)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("cancelled"),
  });
  expect(await project.run("task", "retry", held.id)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is running"),
  });
  await project.ok("task", "retry", delayed);
  held.open();
  await pool.waitAll([delayed, ...ids]);
  expect(project.lines("p.log")).toEqual(["high", "null", "low"]);
  expect(await project.run("task", "cancel", held.id)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("already ended"),
  });
  expect(await project.run("task", "get", "p.9.z")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no task"),
  });

  const metrics = await project.metrics("pool-manager");
  for (const line of [
    'heartwood_tasks_ended_total{pool="p",outcome="succeeded"} 4',
    'heartwood_tasks_ended_total{pool="p",outcome="cancelled"} 1',
    'heartwood_task_attempts_total{pool="p",outcome="failed"} 1',
    'heartwood_pool_tasks{pool="p",state="dead"} 1',
    'heartwood_pool_workers{pool="p"} 1',
    'heartwood_task_wait_seconds_count{pool="p"} 5',
    'heartwood_task_run_seconds_count{pool="p"} 5',
  ]) {
    expect(metrics).toContain(`${line}\n`);
  }
});

test("on a terminal, --wait draws a progress bar", async (context) => {
  const script = needProgram(context, "script");
  const project = await startPools(
    { p: { pool_type: "async" } },
    {},
    { "two.jsonl": '"a"\n"b"\n', "b.open": "" },
  );
  const onTerminal = (args) =>
    project.spawnProgram(
      script,
      ["-qec", `"${process.execPath}" "${CLI}" task submit p hold --wait ${args}`, "/dev/null"],
      {
        env: { ...project.env, TERM: "xterm" },
      },
    );
  const [many, one] = [onTerminal("--from two.jsonl"), onTerminal(`--data '"a"'`)];
  await until("the bar is half full", () => many.stdout.includes("[############------------] 1/2"));
  await until("a lone task's own progress shows", () => /\[#{6}-{18}\] 0\/1 .* 25% holding/.test(one.stdout));
  project.write("a.open", "");
  expect([(await many.done).code, (await one.done).code]).toEqual([0, 0]);
});

test("a person can type and read tasks in grpcurl", async (context) => {
  const grpcurl = needProgram(context, "grpcurl");
  const project = await startPools({ p: { pool_type: "async" } });
  const call = async (method, request) => {
    const args = [
      "-plaintext",
      "-H",
      `authorization: Bearer ${project.token}`,
      "-d",
      JSON.stringify(request),
    ];
    const target = [project.address("pool-manager"), `heartwood.pool.v1.PoolService/${method}`];
    return JSON.parse((await project.spawnProgram(grpcurl, [...args, ...target]).done).stdout);
  };
  const { ids } = await call("SubmitTasks", {
    pool: "p",
    tasks: [{ name: "echo", payload: { value: { a: [1] } } }],
  });
  expect((await call("GetTask", { id: ids[0], wait: "60s" })).task.result).toEqual({ json: '{"a":[1]}' });
});
