// The digests in this file were computed by version 0.1 (commit 14b1ee6), which stored them with its runs. If one
// no longer matches, `upgrade` restarts such a child: mend the code, and never the digest.
import { expect, test } from "vitest";
import { restartValues } from "../../../lib/config/digest.ts";
import { fieldsOf, key } from "../../../lib/config/key.ts";
import { programKeys } from "../../../lib/config/keys/child.ts";
import { poolKeys } from "../../../lib/config/keys/pool.ts";
import { resolveConfig } from "../../../lib/config/resolve.ts";
import { duration, flag } from "../../../lib/config/values.ts";
import { definitionOf, poolDefinitionOf } from "./recipes.ts";

function programDigest(keys, top = {}) {
  const { config } = resolveConfig({ ...top, children: { web: { command: "serve", ...keys } } }, "/app");
  return definitionOf({ folder: "/app", program: config.root.children[0] });
}

function poolDigest(keys, top = {}) {
  const { config } = resolveConfig({ ...top, worker_pools: { p: keys } }, "/app");
  return poolDefinitionOf("/app", config.pools[0]);
}

const PROGRAMS = [
  [{}, "242r4pZAczBX1t0V"],
  [{ command: ["serve", "--port", "${PORT}"], port: 8080 }, "-RG6LuYs5STX8PFR"],
  [{ cwd: "app", user: "nobody" }, "ZMB1wgBayj_JfkHR"],
  [{ env: { B: 2, A: "1" }, env_file: ["a.env", "b.env"] }, "FJEw9drw_nqenZb2"],
  [{ ready: { tcp: 80 } }, "q9jvd9RBR9QsU3N9"],
  [{ ready: { http: "http://127.0.0.1/", interval: 1, timeout: 5 } }, "_BPdpFGbKhkx9Gr-"],
  [{ ready: { grpc: "80/S" } }, "4uKsCJ1gBdknayMc"],
  [{ ready: { command: ["check"] } }, "4ZKGZlEye4IwW5aJ"],
  [{ ready: { log: "up" } }, "Mk7973zO-ZZ4iDQt"],
  [{ ready: { after: 2 } }, "_EcFrU3NvBJ0PEGG"],
  [{ ready: "exit" }, "rFgiao4q0BZYZvs2"],
  [{ ready: "heartbeat" }, "20mr2ZfQ0AxC3HXF"],
  [{ heartbeat: true }, "acleLqoZ9xfQjO_U"],
  [{ heartbeat: { timeout: 3 } }, "TIRKl9UxrVpMmaH1"],
  [{ pid_file: "a.pid" }, "IdoIdrFac0DzuWUq"],
  [{ pid_file: "a.pid", ready: { after: 1 } }, "uIPj_atxsqXTCW1G"],
  [{ stdin: "open" }, "VuPqck41Mf84xP1P"],
  [{ stdin: "attach" }, "-GIxCn6pJdpomZHc"],
  [{ limits: "agent_loops" }, "dkXkrsOUjJJG2FP0"],
  [{ limits: { max_handles: 99 } }, "J3acH3MkMTsReobB"],
  [{ priority: "idle" }, "F6gZSzanSvRA33ug"],
  [{ affinity: "agents" }, "BKE_Dcd-FjBNY2EM"],
  [{ affinity: [0, 1] }, "CqvRG3nwDAvSUwCx"],
  [{ limits: { max_memory_mb: 64, max_cpu_percent: 5, max_processes: 3 } }, "242r4pZAczBX1t0V"],
  [{ limits: { max_handles: 99, on_limit: "warn" } }, "242r4pZAczBX1t0V"],
  [
    {
      replicas: 2,
      restart: "transient",
      health: { tcp: 80 },
      stop: { signal: "INT" },
      watch: "src",
      logs: { max_files: 2 },
      enabled: false,
      owner: "ops",
    },
    "242r4pZAczBX1t0V",
  ],
];

const POOLS = [
  [{}, "4-MbrUtP16XNHVeo"],
  [{ module: "m.js" }, "KfGmXh02XI2UmcK3"],
  [{ module: "m.js", pool_type: "thread" }, "bzAtN_f6fMSuImSt"],
  [{ exec: ["run"], pool_type: "async" }, "1OAniIB7klX54mME"],
  [{ command: "work", cwd: "app", user: "nobody", env: { A: "1" }, env_file: "a.env" }, "-aTW-OglYqQcDok8"],
  [{ module: "m.js", limits: "cpu_workers", affinity: "workers" }, "NJ04PFvx60NzVGcf"],
  [
    {
      module: "m.js",
      min_workers: 0,
      max_workers: 9,
      max_attempts: 1,
      task_timeout: 5,
      max_queued: 5,
      retention: "1h",
      owner: "ops",
    },
    "KfGmXh02XI2UmcK3",
  ],
];

test.for(PROGRAMS)("a program with %j has the digest that the release gave it", ([keys, digest]) => {
  expect(programDigest(keys)).toBe(digest);
});

test.for(POOLS)("a pool with %j has the digest that the release gave it", ([keys, digest]) => {
  expect(poolDigest(keys)).toBe(digest);
});

test("so do those that inherit from the top level", () => {
  const top = { env: { TOP: "1" }, env_file: "top.env", login_env: "none", heartbeat: { interval: 2 } };
  expect(programDigest({ heartbeat: true }, top)).toBe("Nsimx4U1sQqyQaB5");
  expect(poolDigest({ module: "m.js" }, top)).toBe("VVaImUPdEAoufAaz");
});

test("a new key counts only if it restarts, and only when it is not at its default", () => {
  const keys = {
    warm_up: key(duration(), "", { field: "warmUpMs", default: "5s", restarts: true }),
    terminal: key(flag, "", { field: "terminal", restarts: true }),
    quiet: key(flag, "", { field: "quiet", default: false }),
  };
  const valuesOf = (input) => restartValues(keys, [], fieldsOf(keys, input));
  expect(valuesOf({})).toEqual([]);
  expect(valuesOf({ warm_up: 5000, quiet: true })).toEqual([]);
  expect(valuesOf({ warm_up: 1, terminal: true })).toEqual([{ warm_up: 1, terminal: true }]);
  const storedEarlier = {};
  expect(restartValues(keys, [], storedEarlier)).toEqual([]);
});

test("a key that restarts has a field, by which the digest finds it, unless the release hashed it already", () => {
  const withoutField = (keys) =>
    Object.keys(keys)
      .filter((name) => keys[name].options.restarts && !keys[name].options.field)
      .join(" ");
  expect(withoutField(programKeys)).toBe("command env env_file ready heartbeat priority affinity");
  expect(withoutField(poolKeys)).toBe("module exec command env env_file priority affinity");
});
