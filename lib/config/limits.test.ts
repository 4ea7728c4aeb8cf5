import { expect, test } from "vitest";
import { coresOf } from "./limits.ts";
import { describeProblem, resolveConfig } from "./resolve.ts";

const MB = 1024 ** 2;

function resolved(written) {
  const result = resolveConfig(written, "/app");
  if ("problems" in result) throw new Error(result.problems.map(describeProblem).join("\n"));
  return result.config;
}

const child = (keys, top) =>
  resolved({ children: { a: { command: "a", ...keys } }, ...top }).root.children[0];

test("a child's own keys lie over the file's profile, and that over the built-in one", () => {
  const isolation = { resource_limits: { agent_loops: { max_memory_mb: 300, on_limit: "warn" } } };
  expect(child({ limits: { profile: "agent_loops", max_cpu_percent: "none" } }, { isolation })).toMatchObject(
    {
      limits: { caps: { memory: 300 * MB, handles: 5000 }, onLimit: "warn" },
      priority: "above_normal",
    },
  );
  expect(child({ limits: { profile: "services", max_cpu_percent: "none" } }).limits.caps.cpu).toBeUndefined();
  expect(child({ limits: "cpu_workers", priority: "idle" })).toMatchObject({
    limits: { caps: { memory: 2048 * MB, cpu: 80, handles: 5000 }, onLimit: "enforce" },
    priority: "idle",
  });
});

test("a pool has the file's profile of its name, and a built-in one only if it asks", () => {
  const pool = (name, keys, resource_limits = {}) =>
    resolved({ worker_pools: { [name]: { module: "m", ...keys } }, isolation: { resource_limits } }).pools[0];
  for (const name of ["io_workers", "cpu_workers", "constructor"])
    expect([pool(name).limits, pool(name).priority]).toEqual([undefined, undefined]);
  expect(pool("p", { limits: "io_workers" }).limits.caps).toEqual({
    memory: 512 * MB,
    cpu: 15,
    handles: 10_000,
  });
  const written = { io_workers: { max_cpu_percent: 50 }, mine: { max_processes: 9 } };
  expect(pool("io_workers", {}, written).limits.caps).toEqual({ memory: 512 * MB, cpu: 50, handles: 10_000 });
  expect(pool("mine", {}, written).limits.caps).toEqual({ processes: 9 });
  expect(pool("mine", { limits: { max_processes: 3 } }, written).limits.caps).toEqual({ processes: 3 });
  expect(pool("mine", { limits: "none" }, written).limits).toBeUndefined();
});

test.for([
  [{ limits: { on_limit: "warn" } }, "limits.on_limit has no effect without a limit"],
  [{ limits: { max_handles: 99, cpu_window: 5 } }, "cpu_window has no effect without max_cpu_percent"],
  [{ limits: { max_memory_mb: "1G" } }, "max_memory_mb must be a whole number"],
  [{ limits: { priority: "high" } }, "belongs beside `limits`"],
  [{ priority: "realtime" }, "must be one of idle, below_normal"],
  [{ affinity: [] }, "must name at least one core"],
  [{ affinity: "0-3" }, "a list of cores"],
])("%j is refused", ([keys, message]) => {
  expect(() => child(keys)).toThrow(message);
});

test("what runs elsewhere cannot be limited", () => {
  expect(() => resolved({ worker_pools: { p: { limits: "services" } } })).toThrow("limits has no effect");
  expect(() => resolved({ jobs: { j: { priority: "idle" } } })).toThrow("priority has no effect");
});

test.for([
  [[0], [0], [0], [0]],
  [[0, 1], [0], [1], [1]],
  [[4, 5, 9], [4], [5], [9]],
  [[0, 1, 2, 3, 4, 5, 6, 7], [0], [1, 2, 3], [4, 5, 6, 7]],
])("the affinity groups on the cores %j", ([usable, ...groups]) => {
  expect(["critical", "agents", "workers"].map((group) => coresOf(group, usable))).toEqual(groups);
});
