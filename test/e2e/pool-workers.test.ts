import { expect, test } from "vitest";
import { signToken } from "../../lib/access/tokens.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import { toData } from "../../lib/tasks/data.ts";
import { MAX_DATA_BYTES } from "../../lib/tasks/limits.ts";
import { outsideWorker, poolOf, sized, startPools } from "../support/pools.ts";
import { isAlive, kill } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { until } from "../support/until.ts";

const SCRIPT = `#!/bin/sh
case $HEARTWOOD_TASK in
  echo) exec cat ;;
  text) echo "attempt $HEARTWOOD_TASK_ATTEMPT of $HEARTWOOD_TASK_ID" ;;
  quiet) ;;
  named) echo noted > /dev/stderr && cat /dev/stdin > /dev/stdout ;;
  fail) echo first >&2; echo "it broke" >&2; exit 3 ;;
  flood) exec yes ;;
  leave) sleep 600 & echo $! ;;
  hang) sleep 600 & echo $! > "$(tr -d '"')"; wait ;;
esac
`;

test("an exec pool runs a command for each task, from stdin to stdout", async () => {
  const exec = { module: undefined, exec: "./task.sh", max_attempts: 1, ...sized(1) };
  const project = await startPools(
    { prefork: exec, async: { ...exec, pool_type: "async" } },
    {},
    { "task.sh": SCRIPT },
  );
  for (const name of ["prefork", "async"]) {
    const pool = poolOf(project, name);
    const exact = '{"z":12345678901234567890,"a":1.0}';
    expect(await project.ok("task", "submit", name, "echo", "--data", exact, "--wait")).toBe(`${exact}\n`);
    expect((await pool.run("named", { by: "name" })).result).toEqual({ by: "name" });
    const bytes = Buffer.alloc(MAX_DATA_BYTES, "\xff\0", "latin1");
    expect((await pool.run("echo", bytes)).result.equals(bytes)).toBe(true);
    const text = await pool.run("text", bytes.toString("hex", 0, 100_000));
    expect([text.result, (await pool.run("quiet")).result]).toEqual([`attempt 1 of ${text.id}`, null]);
    expect((await pool.run("fail")).error).toMatchObject({
      message: "its command exited with code 3: it broke",
      stack: "first\nit broke",
    });
    expect((await pool.run("flood")).error.message).toContain("the limit is 4.0 MB");
    const { result: left } = await pool.run("leave");
    const hung = await pool.begin("hang", name);
    await pool.client.cancelTask({ id: hung.id });
    await until("the subprocesses are gone", () => !isAlive(left) && !isAlive(hung.pid));
  }
});

test("CommonJS modules work, and large bytes pass through threads whole", async () => {
  const commonJs =
    "const tasks = { half(n) { return this.whole(n) / 2; }, whole: (n) => n }; module.exports = tasks;";
  const project = await startPools(
    {
      prefork: { ...sized(1), module: "./old.cjs" },
      thread: { ...sized(1), module: "./old.cjs", pool_type: "thread" },
    },
    {},
    { "old.cjs": commonJs },
  );
  for (const name of ["prefork", "thread"]) {
    const pool = poolOf(project, name);
    expect((await pool.run("half", 8)).result).toBe(4);
    const payloads = [0, 3, MAX_DATA_BYTES, MAX_DATA_BYTES].map((size, index) => Buffer.alloc(size, index));
    const tasks = await pool.runAll("whole", payloads);
    expect(tasks.map(({ result }, index) => result.equals(payloads[index]))).toEqual([
      true,
      true,
      true,
      true,
    ]);
  }
});

test("a command pool supervises a program of the user's that speaks Work", async (context) => {
  // grpcurl turns the stream into lines of JSON, which any language can answer.
  const worker = `
    import { spawn } from "node:child_process";
    import { createInterface } from "node:readline";
    const { HEARTWOOD_TOKEN, HEARTWOOD_POOL, HEARTWOOD_POOL_MANAGER_ADDRESS } = process.env;
    const flags = ["-plaintext", "-H", "authorization: Bearer " + HEARTWOOD_TOKEN, "-d", "@"];
    const stream = spawn(process.argv[2], [...flags, HEARTWOOD_POOL_MANAGER_ADDRESS, "heartwood.pool.v1.PoolService/Work"]);
    const send = (request) => stream.stdin.write(JSON.stringify(request) + "\\n");
    send({ hello: { pool: HEARTWOOD_POOL } });
    let text = "";
    for await (const line of createInterface(stream.stdout)) {
      text += line;
      if (!/^{?}$/.test(line)) continue;
      for (const { id } of JSON.parse(text).leases ?? []) send({ outcomes: [{ leaseId: id, result: { value: process.pid } }] });
      text = "";
    }`;
  const command = [process.execPath, "worker.mjs", needProgram(context, "grpcurl")];
  const project = await startPools(
    { p: { module: undefined, command, ...sized(1) } },
    {},
    { "worker.mjs": worker },
  );
  const pool = poolOf(project, "p");
  const { result: pid } = await pool.run("any");
  expect((await project.child("pools/p/worker.1")).pid).toBe(pid);
  kill(pid);
  const replacement = await project.untilReplaced({ path: "pools/p/worker.1", pid });
  expect((await pool.run("any")).result).toBe(replacement.pid);
});

test("an outside worker keeps its lease across a reconnect, and is fenced once it is given up", async () => {
  const project = await startPools({ p: { module: undefined, pool_type: "async", max_concurrency: 2 } });
  const pool = poolOf(project, "p");
  const token = (await project.ok("token", "--pool", "p")).trim();
  const connect = (workerId, heldLeases, more) =>
    outsideWorker(pool.client, { hello: { pool: "p", workerId, heldLeases }, ...more }, token);
  const ids = await pool.submitAll("t", [1, 2, 3]);

  const first = connect("a");
  const [kept, lost] = [await first.nextLease(), await first.nextLease()];
  await pool.until("holds one back", ({ queued, running }) => queued === 1 && running === 2);
  const second = connect("a", [kept.id, lost.id], { capacity: 0 });
  expect(await first.ended).toBe("CUT_OFF");
  second.finish(kept, '"kept"');
  await until("it is recorded", () => second.recorded.includes(kept.id));
  second.drop();

  const other = connect("b", [], { capacity: 1 });
  other.finish(await other.nextLease(), "{not json");
  const retried = await other.nextLease();
  expect(retried).toMatchObject({ taskId: lost.taskId, attempt: 2 });
  const late = connect("a", [lost.id]);
  await until("it is told to stop", () => late.aborts.includes(lost.id));
  for (const lease of [lost, retried]) late.finish(lease, '"late"');
  await until("it may forget them", () => late.recorded.length === 2);
  other.finish(retried, '"real"');
  expect(await pool.waitAll(ids)).toMatchObject([
    { result: "kept", attempts: 1 },
    { result: "real", attempts: 2 },
    { state: "dead", error: { message: expect.stringContaining("its result is not JSON") } },
  ]);
});

test("a task that keeps killing an outside worker is dead, though that restarts at once under its id", async () => {
  const project = await startPools({ p: { module: undefined, max_attempts: 1 } });
  const pool = poolOf(project, "p");
  const restart = () => outsideWorker(pool.client, { hello: { pool: "p", workerId: "host" } });
  const poison = await pool.submit("t");
  for (let deaths = 0; deaths < 2; deaths++) {
    const worker = restart();
    await worker.nextLease();
    worker.drop();
  }
  restart();
  expect(await pool.wait(poison)).toMatchObject({
    state: "dead",
    attempts: 1,
    error: { message: "its worker came back without it" },
  });
});

test("a pool takes no more outside workers than max_workers, and says how many it wants", async () => {
  const project = await startPools({ p: { module: undefined, min_workers: 1, max_workers: 2 } });
  const pool = poolOf(project, "p");
  const connect = (workerId) => outsideWorker(pool.client, { hello: { pool: "p", workerId } });
  await pool.until("wants its minimum", ({ wantedWorkers }) => wantedWorkers === 1);
  await pool.submitAll("t", [1, 2, 3]);
  await pool.until("wants its maximum", ({ wantedWorkers }) => wantedWorkers === 2);
  const [first] = [connect("a"), connect("b")];
  await pool.until("has both", ({ workers }) => workers === 2);
  expect(await connect("c").ended).toBe("TOO_MANY_WORKERS");
  connect("a");
  expect(await first.ended).toBe("CUT_OFF");
});

test("an outside worker is retired after max_tasks_per_child, across a reconnect, and a stop waits for one", async () => {
  const project = await startPools({ p: { module: undefined, pool_type: "async", max_tasks_per_child: 2 } });
  const pool = poolOf(project, "p");
  const connect = (heldLeases) =>
    outsideWorker(pool.client, { hello: { pool: "p", workerId: "a", heldLeases } });
  const ids = await pool.submitAll("t", [1, 2, 3]);
  const first = connect([]);
  const leases = [await first.nextLease(), await first.nextLease()];
  const again = connect(leases.map(({ id }) => id));
  for (const lease of leases) again.finish(lease, "1");
  expect([await again.ended, again.recorded.length, again.leases]).toEqual(["RETIRED", 2, []]);
  const fresh = connect([]);
  const last = await fresh.nextLease();
  expect(last).toMatchObject({ taskId: ids[2], attempt: 1 });

  const stop = project.spawn("stop", "pools/p");
  await pool.until("drains", ({ state }) => state === "draining");
  await project.ok("pools");
  expect(stop.child.exitCode).toBeNull();
  fresh.finish(last, "1");
  expect(await stop.done).toMatchObject({ code: 0 });
});

test("each token can do what its scope says and no more, and a bad call is refused whole", async () => {
  const project = await startPools({ p: { module: undefined }, q: sized(1) });
  const { run } = await project.untilState("pools/q/worker.1", "running");
  const { client, submit, until: untilPool } = poolOf(project, "p");
  const id = await submit("t", null, { delayMs: 3_600_000 });
  const tokenOf = (caller) => signToken(new StateFolder(project.stateDir).secret(), caller);
  const calls = {
    submit: (token) =>
      client.submitTasks({ pool: "p", tasks: [{ name: "t", delay: { seconds: 3600n } }] }, { token }),
    get: (token) => client.getTask({ id }, { token }),
    list: (token) => client.listTasks({ pool: "p" }, { token }),
    cancel: (token) => client.cancelTask({ id }, { token }),
    retry: (token) => client.retryTask({ id }, { token }),
    async work(token) {
      const worker = outsideWorker(client, { hello: { pool: "p" } }, token);
      worker.send({ hello: {} });
      const reason = await worker.ended;
      if (reason !== "SECOND_HELLO") throw { reason };
    },
  };
  for (const [caller, expected] of [
    [{ scope: "read" }, "get list"],
    [{ scope: "pool", pool: "p" }, "submit get list work"],
    [{ scope: "pool", pool: "q" }, ""],
    [{ scope: "child", path: "pools/q/worker.1", run }, "submit get"],
  ]) {
    const allowed = [];
    for (const [name, call] of Object.entries(calls)) {
      await call(tokenOf(caller)).then(
        () => allowed.push(name),
        ({ reason }) => expect(reason).toMatch(/^WRONG_(SCOPE|POOL)$/),
      );
    }
    expect(allowed.join(" ")).toBe(expected);
  }
  const token = tokenOf({ scope: "pool", pool: "q" });
  expect((await client.listPools({}, { token })).pools).toMatchObject([{ name: "q" }]);
  await expect(
    client
      .waitTasks({ ids: [id] }, { token })
      [Symbol.asyncIterator]()
      .next(),
  ).rejects.toMatchObject({ reason: "WRONG_POOL" });

  for (const [task, reason] of [
    [{ name: "" }, "BAD_NAME"],
    [{ name: "t", key: "a\0b" }, "BAD_NAME"],
    [{ name: "t", payload: toData("{") }, "BAD_JSON"],
    [{ name: "t", payload: toData(new Uint8Array(MAX_DATA_BYTES + 1)) }, "PAYLOAD_TOO_LARGE"],
    [{ name: "t", delay: { seconds: -1n } }, "BAD_DELAY"],
  ]) {
    const refused = client.submitTasks({ pool: "p", tasks: [{ name: "fine" }, task] });
    await expect(refused).rejects.toMatchObject({ reason, message: expect.stringContaining("task 2") });
  }
  expect(await outsideWorker(client, {}).ended).toBe("NO_HELLO");
  expect(await untilPool("answers", () => true)).toMatchObject({ queued: 0, delayed: 3 });
});
