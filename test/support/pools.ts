import { onTestFinished } from "vitest";
import { PoolService, PoolState, TaskState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { submitTasks, waitForTasks } from "../../lib/tasks/client.ts";
import { decode, encode, fromData, toData } from "../../lib/tasks/data.ts";
import { Project } from "./project.ts";
import { until } from "./until.ts";

export const POOL_TYPES = ["prefork", "thread", "async"];

const TASKS = `
import { spawn } from "node:child_process";
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { threadId } from "node:worker_threads";

const note = (file, line) => appendFileSync(file, line + "\\n");

export const echo = (payload) => payload;
export const square = async (n) => { if (n % 50 === 0) await sleep(5); return n * n; };
export const say = (line) => console.log(line);
export const nap = (ms) => sleep(ms, "rested");
export const whoami = () => process.pid + "/" + threadId;
export const setting = () => process.env.SETTING;
export const log = (line, { pool }) => note(pool + ".log", line);
export const large = (bytes) => Buffer.alloc(bytes);
export const bigint = () => 1n;
export const count = (_, { shared }) => Atomics.add(new Int32Array(shared), 0, 1);
export function fail(message) { throw new TypeError(message); }
export function refuse() { throw Object.assign(new Error("never"), { permanent: true }); }
export function flaky(_, { attempt }) { if (attempt < 2) throw new Error("not yet"); return attempt; }
export function poison(gate) { note(gate, process.pid); process.kill(process.pid, "SIGKILL"); }
export function stray() { setTimeout(() => { throw new Error("uncaught"); }); return new Promise(() => {}); }
export function careless(message) { if (message) Promise.reject(new Error(message)); }
export function quit() { process.exit(7); }
export function spin(gate) { note(gate, process.pid); console.log("first words"); console.log("last words"); for (;;); }
export function afterthought() { setImmediate(() => setImmediate(() => { throw new Error("too late"); })); }
export function block(gate) { note(gate, process.pid); while (!existsSync(gate + ".open")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10); return process.pid; }
export function step([n, task], { pool }) { note(pool + ".log", n); return task ? { block, poison }[task](task) : n; }
export function deaf(gate) { note(gate, process.pid); return new Promise(() => {}); }
export function subprocess(gate) { note(gate, spawn("sleep", ["600"], { detached: true }).pid); return new Promise(() => {}); }
export async function hold(gate, { signal, progress }) {
  note(gate, process.pid);
  progress(0.25, "holding");
  while (!existsSync(gate + ".open")) await sleep(10, null, { signal });
  return process.pid;
}
`;

/** The config for pools that run the module above, unless they say `module: undefined`. */
export function poolConfig(pools, rest = {}) {
  const entries = Object.entries(pools).map(([name, pool]) => [name, { module: "./tasks.mjs", ...pool }]);
  return { worker_pools: Object.fromEntries(entries), ...rest };
}

/** Exactly this many workers. */
export const sized = (workers) => ({ min_workers: workers, max_workers: workers });

export function createPools(pools, rest, files) {
  return Project.create(poolConfig(pools, rest), { "tasks.mjs": TASKS, ...files });
}

export async function startPools(pools, rest, files) {
  const project = await createPools(pools, rest, files);
  await project.up();
  return project;
}

function plain(task) {
  const result = task.result && decode(fromData(task.result));
  return { ...task, state: TaskState[task.state].toLowerCase(), result };
}

/** One pool of a running project. Tasks come back with their state in lower case and their result decoded. */
export function poolOf(project, name) {
  const client = project.client("pool-manager", PoolService);
  const pool = {
    client,
    submitAll: (task, payloads, options) =>
      submitTasks(
        client,
        name,
        payloads.map((payload) => ({ name: task, payload: encode(payload), ...options })),
      ),
    submit: async (task, payload, options) => (await pool.submitAll(task, [payload], options))[0],
    async waitAll(ids) {
      const tasks = [];
      for await (const batch of waitForTasks(client, ids)) tasks.push(...batch.map(plain));
      return tasks;
    },
    wait: async (id) => (await pool.waitAll([id]))[0],
    run: async (task, payload) => pool.wait(await pool.submit(task, payload)),
    runAll: async (task, payloads) => pool.waitAll(await pool.submitAll(task, payloads)),
    get: async (id) => plain((await client.getTask({ id })).task),
    /** Submits a task that notes its pid in the gate's file, and returns once it has. `open` lets it end. */
    async begin(task, gate) {
      const id = await pool.submit(task, gate);
      const pid = Number(await until(`${gate} has begun`, () => project.lines(gate)[0]));
      return { id, pid, open: () => project.write(`${gate}.open`, "") };
    },
    until: (what, test) =>
      until(`pool ${name} ${what}`, async () => {
        const found = (await client.listPools({})).pools.find((each) => each.name === name);
        const status = { ...found, state: PoolState[found.state].toLowerCase() };
        if (test(status)) return status;
        throw new Error(JSON.stringify(status));
      }),
  };
  return pool;
}

/** Settings by pool type, as pools that are named for their type. */
export function inEachType(settings) {
  return Object.fromEntries(POOL_TYPES.map((type) => [type, { pool_type: type, ...settings(type) }]));
}

/** A worker that the test drives by hand. */
export function outsideWorker(client, first, token) {
  const [requests, notifier, open] = [[first], new Notifier(), new AbortController()];
  const worker = {
    leases: [],
    aborts: [],
    recorded: [],
    send(request) {
      requests.push(request);
      notifier.notify();
    },
    nextLease: () => until("a lease comes", () => worker.leases.shift()),
    finish: (lease, json) => worker.send({ outcomes: [{ leaseId: lease.id, result: toData(json) }] }),
    drop: () => open.abort(),
  };
  onTestFinished(worker.drop);
  worker.ended = (async () => {
    const stream = client.work(
      notifier.stream(() => requests.shift(), open.signal),
      { signal: open.signal, token },
    );
    for await (const response of stream) {
      for (const key of ["leases", "aborts", "recorded"]) worker[key].push(...response[key]);
      worker.recalled ||= response.recall;
    }
  })().catch((error) => error.reason);
  return worker;
}
