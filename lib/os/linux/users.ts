import koffi from "koffi";
import { SpawnError, type User } from "../os.ts";
import type { Libc } from "./libc.ts";
import { readProc } from "./proc.ts";

const MAX_GROUPS = 4096;

/** Asks the C library, so that users from LDAP and its like are found too. A bare number need not have an entry. */
export function findUser(libc: Libc, name: string): User {
  const numeric = /^\d{1,9}$/.test(name);
  const entry = numeric
    ? libc.call("void *getpwuid(uint32_t)", Number(name))
    : libc.call("void *getpwnam(const char *)", name);
  if (!entry) {
    if (numeric) return { name, uid: Number(name), gid: Number(name), groups: [], home: "/" };
    throw new SpawnError("user", "does not exist");
  }
  const text = "const char *";
  const layout = koffi.struct({
    name: text,
    password: text,
    uid: "uint32_t",
    gid: "uint32_t",
    gecos: text,
    home: text,
  });
  const found = koffi.decode(entry, layout) as Omit<User, "groups">;
  const groups = new Uint32Array(MAX_GROUPS);
  const count = Int32Array.of(MAX_GROUPS);
  libc.call("int getgrouplist(const char *, uint32_t, void *, void *)", found.name, found.gid, groups, count);
  return {
    name: found.name,
    uid: found.uid,
    gid: found.gid,
    home: found.home,
    groups: [...groups.subarray(0, count[0])],
  };
}

/**
 * Takes the user's real ids and groups while `spawn` runs, keeping root's effective ones.
 * POSIX_SPAWN_RESETIDS then makes the real ids the child's only ones.
 */
export function withRealIds<T>(libc: Libc, user: Pick<User, "uid" | "gid" | "groups">, spawn: () => T): T {
  if (process.geteuid?.() !== 0) throw new SpawnError("user", "can be used only when Heartwood runs as root");
  const KEEP = 0xffff_ffff;
  const become = (uid: number, gid: number, groups: Uint32Array): void => {
    libc.must("int setgroups(size_t, void *)", groups.length, groups);
    libc.must("int setresgid(uint32_t, uint32_t, uint32_t)", gid, KEEP, KEEP);
    libc.must("int setresuid(uint32_t, uint32_t, uint32_t)", uid, KEEP, KEEP);
  };
  const groups = new Uint32Array(MAX_GROUPS);
  const own = [
    process.getuid?.() ?? 0,
    process.getgid?.() ?? 0,
    groups.subarray(0, libc.must("int getgroups(int, void *)", MAX_GROUPS, groups)),
  ] as const;
  try {
    become(user.uid, user.gid, Uint32Array.from(user.groups));
    return spawn();
  } finally {
    become(...own);
  }
}

/** The real ids of another user's process, if we are root and so can take them on. */
export function otherOwnerOf(pid: number): Pick<User, "uid" | "gid"> | undefined {
  if (process.geteuid?.() !== 0) return undefined;
  const [, uid, gid] = /^Uid:\t(\d+).*\nGid:\t(\d+)/m.exec(readProc(`${pid}/status`)) ?? [];
  return uid === undefined || uid === "0" ? undefined : { uid: Number(uid), gid: Number(gid) };
}

/**
 * Makes this thread access files as the user while `read` runs. In most containers, root has no other way to inspect
 * that user's processes.
 */
export function withFileIds<T>(libc: Libc, { uid, gid }: Pick<User, "uid" | "gid">, read: () => T): T {
  const ownGid = libc.call("uint32_t setfsgid(uint32_t)", gid);
  const ownUid = libc.call("uint32_t setfsuid(uint32_t)", uid);
  try {
    return read();
  } finally {
    libc.call("uint32_t setfsuid(uint32_t)", ownUid);
    libc.call("uint32_t setfsgid(uint32_t)", ownGid);
  }
}
