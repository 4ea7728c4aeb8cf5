// Whether a cgroup is Heartwood's to arrange. Being able to write to it proves nothing: root can write to
// any, and a desktop user owns that of every terminal. Nothing here changes anything.
import { accessSync, constants, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { attempt } from "../../../errors.ts";
import type { Libc } from "../libc.ts";
import { readProc } from "../proc.ts";

export interface Delegation {
  readonly root: string;
  /** Where Heartwood's own processes belong. A cgroup that has controlled children can hold none itself. */
  readonly home: string;
  readonly controllers: readonly string[];
}

const CONTROLLERS = ["memory", "cpu", "pids"];
/** Where systemd runs a delegated unit's ExecReload and ExecStop. */
const SYSTEMD_CONTROL = ".control";

/** Empty if the file is not there, as when its controller is not. */
export function readCgroup(folder: string, file: string): string {
  return attempt(() => readFileSync(join(folder, file), "latin1")) ?? "";
}

export function pidsIn(folder: string): number[] {
  return readCgroup(folder, "cgroup.procs").split("\n").filter(Boolean).map(Number);
}

export function cgroupsIn(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? entry.name : [],
  );
}

/** Our cgroup's folder, and that of the topmost one that we can see. */
function locate(): { own: string; top: string } | undefined {
  const path = /^0::(\/.*)$/m.exec(readProc("self/cgroup"))?.[1];
  for (const line of readProc("self/mountinfo").split("\n")) {
    const [, , , mounted = "", top = ""] = line.split(" ");
    if (path === undefined || path.startsWith("/..") || !line.includes(" - cgroup2 ")) continue;
    const below = relative(mounted, path);
    if (!mounted.startsWith("/..") && !below.startsWith("..")) return { own: join(top, below), top };
  }
  return undefined;
}

/**
 * Whether the cgroup has been delegated. From version 251, systemd sets an extended attribute on it. Any manager that
 * delegates to a plain user makes that user the folder's owner.
 */
function isHandedOver(libc: Libc, folder: string): boolean {
  const value = Buffer.alloc(8);
  const isMarked = (name: string): boolean =>
    libc.call(
      "long getxattr(const char *, const char *, void *, size_t)",
      folder,
      name,
      value,
      value.length,
    ) === 1 && value.toString("latin1", 0, 1) === "1";
  const uid = process.geteuid?.();
  return (
    isMarked("user.delegate") ||
    isMarked("trusted.delegate") ||
    (uid !== 0 && statSync(folder).uid === uid && statSync(dirname(folder)).uid !== uid)
  );
}

function isWritable(folder: string): boolean {
  try {
    for (const file of ["", "cgroup.procs", "cgroup.subtree_control"])
      accessSync(join(folder, file), constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/**
 * The delegated subtree, or the reason that there is none. The name of each cgroup that Heartwood makes
 * begins with `prefix`. `strangersAmong` picks the processes that have nothing to do with this instance.
 */
export function findDelegation(
  libc: Libc,
  prefix: string,
  strangersAmong: (pids: number[]) => number[],
): Delegation | string {
  const told = process.env.HEARTWOOD_CGROUP;
  if (told && told !== "delegated")
    return `HEARTWOOD_CGROUP is ${told === "none" ? "none" : "neither delegated nor none"}`;
  const found = locate();
  if (!found) return "cgroup v2 is not mounted";
  const { own, top } = found;
  const delegation = (root: string, home: string): Delegation => ({
    root,
    home,
    controllers: readCgroup(root, "cgroup.controllers")
      .split(/\s+/)
      .filter((name) => CONTROLLERS.includes(name)),
  });
  if (basename(own) === `${prefix}own`) return delegation(dirname(own), own);

  // The topmost cgroup is never ours: it is the machine's or a container runtime's. With systemd's DelegateSubgroup=,
  // the delegated cgroup is our parent.
  const root = told
    ? own
    : [own, dirname(own)].find((each) => each.length > top.length && isHandedOver(libc, each));
  if (root === undefined)
    return "its cgroup has not been delegated to it (systemd does that with Delegate=yes)";
  if (!isWritable(root)) return `the cgroup ${root} is not writable`;
  const isForeign = (name: string): boolean =>
    !name.startsWith(prefix) && name !== SYSTEMD_CONTROL && join(root, name) !== own;
  if (cgroupsIn(root).some(isForeign) || strangersAmong(pidsIn(own)).length > 0)
    return `the cgroup ${root} is shared with other programs`;
  const result = delegation(root, root === own ? join(root, `${prefix}own`) : own);
  return result.controllers.length > 0 ? result : `the cgroup ${root} has no memory, cpu or pids controller`;
}
