// Systems that lack something which this machine has.
import { execFileSync } from "node:child_process";
import { closeSync, existsSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { Libc } from "../../lib/os/linux/libc.ts";
import { spawnProcess } from "../../lib/os/linux/spawn.ts";
import { footprintOf } from "../../lib/os/posix/footprint.ts";
import { sleeper } from "../support/children.ts";
import { SocketPeer } from "../support/gateway.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/** Preloaded, it refuses FIFOs and sockets in the project, as WSL does on a Windows drive. */
const NO_SPECIAL_FILES = `
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
static int refused(const char *path) { return strstr(path, getenv("TEST_FOLDER")) == path && (errno = EOPNOTSUPP); }
int mkfifo(const char *path, unsigned mode) {
  return refused(path) ? -1 : ((int (*)(const char *, unsigned))dlsym(RTLD_NEXT, "mkfifo"))(path, mode);
}
int bind(int fd, const struct sockaddr_un *to, unsigned size) {
  if (to->sun_family == 1 && refused(to->sun_path)) return -1;
  return ((int (*)(int, const void *, unsigned))dlsym(RTLD_NEXT, "bind"))(fd, to, size);
}`;

test("on a file system with no FIFOs, output still outlives the supervisor, and the local socket answers", async (context) => {
  const command =
    "echo $HEARTWOOD_SOCKET >socket; until test -e go; do sleep 0.05; done; echo later; exec sleep 600";
  const project = await Project.create({ children: { a: { command } } }, { "shim.c": NO_SPECIAL_FILES });
  execFileSync(needProgram(context, "cc"), ["-shared", "-fPIC", "-o", "shim.so", "shim.c", "-ldl"], {
    cwd: project.folder,
  });
  project.env.LD_PRELOAD = project.path("shim.so");
  await project.up();
  const socket = await until("the child tells its socket", () => project.lines("socket")[0]);
  expect(socket).not.toContain(project.folder);
  expect(await (await SocketPeer.open(socket, project.token)).control("ping")).toMatchObject({
    type: "RESPONSE",
  });

  const { pid } = await project.child("a");
  await project.untilReplaced(await project.kill("system/supervisor"));
  project.write("go", "");
  await until("its output is logged", () => project.log("a") === "later\n");
  expect((await project.child("a")).pid).toBe(pid);
  await project.ok("down");
  expect(existsSync(dirname(socket))).toBe(false);
});

test("without the spawn action that glibc 2.29 added, a child still starts in its folder", async () => {
  class OldLibc extends Libc {
    has = (signature) => !signature.includes("addchdir") && super.has(signature);
  }
  const project = await Project.create(undefined, { "sub/keep": "" });
  const [libc, own, out] = [new OldLibc(), process.cwd(), openSync(project.path("out"), "w")];
  const spawnIn = (cwd) =>
    spawnProcess(libc, { run: 0, argv: ["/bin/pwd"], cwd, env: {}, stdio: [null, out, out] });
  libc.call("int waitpid(int, void *, int)", spawnIn(project.path("sub")), null, 0);
  expect(() => spawnIn(project.path("missing"))).toThrow(expect.objectContaining({ part: "cwd" }));
  closeSync(out);
  expect([project.lines("out"), execFileSync("pwd", { encoding: "utf8" }).trim()]).toEqual([
    [project.path("sub")],
    own,
  ]);
});

test("with no SQLite at all, up says which Node.js has it", async () => {
  const hide = `
    const Module = require("node:module");
    const { require: load } = Module.prototype;
    Module.prototype.require = function (name) {
      if (name.endsWith("sqlite")) throw new Error("Cannot find module");
      return load.call(this, name);
    };`;
  const project = await Project.create({ children: { a: sleeper() } }, { "hide.cjs": hide });
  project.env.NODE_OPTIONS = `--require ${project.path("hide.cjs")}`;
  expect(await project.run("up", "-d", "--port", String(project.port))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("use Node.js 22.13 or later"),
  });
});

test("macOS's footprint is read from byte 72 of the 96 in a rusage_info_v0", () => {
  const call = (_, pid, _flavor, info) => {
    expect(info.byteLength).toBe(96);
    Buffer.from(info.buffer).fill(1).writeBigUInt64LE(5_000_000_000n, 72);
    return pid === 7 ? 0 : -1;
  };
  expect([footprintOf({ call }, 7), footprintOf({ call }, 8)]).toEqual([5e9, undefined]);
});
