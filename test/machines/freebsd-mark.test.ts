// FreeBSD's mark, on real processes of this machine. A stand-in answers FreeBSD's calls from a limit that Linux ignores.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import koffi from "koffi";
import { expect, test } from "vitest";
import { Libc, ownLimit, prlimitOf, RLIMIT_LOCKS } from "../../lib/os/linux/libc.ts";
import { FreeBsdMarks } from "../../lib/os/posix/freebsd-mark.ts";
import { PortableHost } from "../../lib/os/posix/host.ts";
import { commandOf, kill, processesOf } from "../support/processes.ts";
import { needProgram } from "../support/programs.ts";
import { until } from "../support/until.ts";

const linux = new Libc();
/** As FreeBSD's <sys/resource.h> declares them. */
const RLIMIT = koffi.struct({ rlim_cur: "int64_t", rlim_max: "int64_t" });
const [RLIMIT_UMTXP, RLIM_INFINITY] = [14, 2n ** 63n - 1n];
const LINUX_INFINITY = 2n ** 64n - 1n;

function readLimit(pid, into) {
  const limit = new BigUint64Array(2);
  if (linux.call(prlimitOf(linux), pid, RLIMIT_LOCKS, null, limit) !== 0) return -1;
  const [rlim_cur, rlim_max] = limit.map((each) => (each === LINUX_INFINITY ? RLIM_INFINITY : each));
  koffi.encode(into, RLIMIT, { rlim_cur, rlim_max });
  return 0;
}

function writeLimit({ rlim_cur, rlim_max }) {
  const limit = [rlim_cur, rlim_max].map((each) => (each === RLIM_INFINITY ? LINUX_INFINITY : BigInt(each)));
  return linux.call(prlimitOf(linux), 0, RLIMIT_LOCKS, BigUint64Array.from(limit), null);
}

const FREEBSD = {
  getrlimit: (which, into) => (which === RLIMIT_UMTXP ? readLimit(0, into) : -1),
  setrlimit: (which, from) => (which === RLIMIT_UMTXP ? writeLimit(koffi.decode(from, RLIMIT)) : -1),
  sysctl(name, count, into, length, replacement) {
    const [top, proc, rlimit, pid, which] = koffi.decode(name, "int", count);
    const isKnown = count === 5 && `${top}.${proc}.${rlimit}` === "1.14.37" && which === RLIMIT_UMTXP;
    const hasRoom = koffi.decode(length, "size_t") >= koffi.sizeof(RLIMIT);
    return isKnown && hasRoom && replacement === null ? readLimit(pid, into) : -1;
  },
  kill: (pid, signal) => linux.call("int kill(int, int)", pid, signal),
};

function marksOf(folderId, calls = {}) {
  const system = { ...FREEBSD, ...calls };
  const call = (signature, ...args) => system[/(\w+)\(/.exec(signature)[1]](...args);
  return new FreeBsdMarks({ call }, folderId);
}

const hostOf = (folderId, calls = {}) => new PortableHost(linux, folderId, marksOf(folderId, calls));
const newFolderId = () => crypto.randomUUID().replaceAll("-", "").slice(0, 16);
const found = (host) => [...host.marked()].map(([run, members]) => [run, members.map(({ pid }) => pid)]);
const promiseOf = (host) => host.confiner.abilities().promises.stops.how;

/** Starts a run that leaves only a daemon: an orphan with a session of its own and no environment. Returns its pid. */
async function leaveDaemon(context, host, run) {
  for (const program of ["ps", "setsid"]) needProgram(context, program);
  const cwd = mkdtempSync(join(tmpdir(), "heartwood-freebsd-"));
  context.onTestFinished(() => {
    for (const pid of processesOf(cwd)) kill(pid);
    rmSync(cwd, { recursive: true });
  });
  const argv = ["env", "-i", "sh", "-c", "setsid sh -c 'sleep 1000 & echo $! > pid' & wait"];
  const request = { run, argv, cwd, env: { PATH: process.env.PATH }, stdio: [null, null, null] };
  expect(await new Promise((onExit) => host.spawn(request, onExit))).toEqual({ kind: "code", code: 0 });
  const pid = Number(readFileSync(join(cwd, "pid"), "utf8"));
  await until("the daemon runs", () => commandOf(pid) === "sleep 1000");
  return pid;
}

test("a daemon with no environment is found by its limit, also after a crash, and only by its own folder", async (context) => {
  const folderId = newFolderId();
  const host = hostOf(folderId);
  const before = ownLimit(linux, RLIMIT_LOCKS);
  const daemons = [
    [7, [await leaveDaemon(context, host, 7)]],
    [8, [await leaveDaemon(context, host, 8)]],
  ];
  await leaveDaemon(context, host, 0);
  expect(ownLimit(linux, RLIMIT_LOCKS)).toEqual(before);
  expect(new Map(found(host))).toEqual(new Map(daemons));
  expect(new Map(found(hostOf(folderId)))).toEqual(new Map(daemons));
  expect(found(new PortableHost(linux, folderId))).toEqual([]);
  expect(found(hostOf(newFolderId()))).toEqual([]);
  expect(promiseOf(host)).toContain("umtxp");
});

test("a process counts by its limit only once we may signal it", async (context) => {
  const folderId = newFolderId();
  const pid = await leaveDaemon(context, hostOf(folderId), 7);
  let answer = -1;
  const host = hostOf(folderId, { kill: () => answer });
  expect(found(host)).toEqual([]);
  answer = 0;
  expect(found(host)).toEqual([[7, [pid]]]);
});

test("a nested instance gives its children its own mark, and keeps the outer one", async (context) => {
  const [outerId, innerId] = [newFolderId(), newFolderId()];
  const [outer, inner] = [marksOf(outerId), hostOf(innerId)];
  const pid = await outer.wearing(3, () => {
    const leaving = leaveDaemon(context, inner, 7);
    expect(outer.inLimit(process.pid)).toBe(3);
    return leaving;
  });
  expect(found(inner)).toEqual([[7, [pid]]]);
  expect(found(hostOf(outerId))).toEqual([]);
});

test("a limit that someone has set is passed on unchanged, and the doctor promises no mark", async (context) => {
  const before = ownLimit(linux, RLIMIT_LOCKS);
  context.onTestFinished(() => void linux.must(prlimitOf(linux), 0, RLIMIT_LOCKS, before, null));
  writeLimit({ rlim_cur: 500n, rlim_max: RLIM_INFINITY });
  const host = hostOf(newFolderId());
  const pid = await leaveDaemon(context, host, 7);
  expect(readFileSync(`/proc/${pid}/limits`, "utf8")).toMatch(/^Max file locks +500 +unlimited/m);
  expect(found(host)).toEqual([]);
  expect(promiseOf(host)).not.toContain("umtxp");
});

test("the limit is put back after a spawn that throws", () => {
  const before = ownLimit(linux, RLIMIT_LOCKS);
  const request = { run: 7, argv: ["no-such-program"], cwd: "/", env: {}, stdio: [] };
  expect(() => hostOf(newFolderId()).spawn(request, () => {})).toThrow("not found");
  expect(ownLimit(linux, RLIMIT_LOCKS)).toEqual(before);
});

test("an infinite limit is no mark, even for the folder whose tag it begins with", () => {
  expect(found(hostOf("f".repeat(16)))).toEqual([]);
});
