// Keeps V8's compiled code for a bundle between its runs, which spares a process most of its parsing and compiling.
import {
  closeSync,
  fstatSync,
  fsyncSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { attempt } from "../errors.ts";
import { makeFolder } from "./make-folder.ts";

/**
 * Where a bundle's cache may be: beside it, and else in this user's cache folder, as when root installed it.
 * `name` must tell apart all caches that are in use together.
 */
export function placesOf(bundleFolder: string, name: string, env: NodeJS.ProcessEnv): string[] {
  const [own] = [env.XDG_CACHE_HOME, env.HOME && join(env.HOME, ".cache")].filter(
    (folder) => folder && isAbsolute(folder) && process.platform !== "win32",
  );
  return [bundleFolder, ...(own ? [join(own, "heartwood")] : [])].map((folder) => join(folder, name));
}

/** V8 runs what it is given. So away from the bundle, a file counts only if no other user can have written it. */
function contentOf(file: string, isBesideBundle: boolean): Buffer | undefined {
  let fd: number | undefined;
  try {
    fd = openSync(file, "r");
    const { uid, mode } = fstatSync(fd);
    return isBesideBundle || (uid === process.geteuid?.() && (mode & 0o022) === 0)
      ? readFileSync(fd)
      : undefined;
  } catch {
    return undefined;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** A multiple of 8, since V8 copies a cache that is not aligned. */
const CHECKSUM_BYTES = 8;

/** V8 checks none itself, and crashes on a damaged cache. Node.js before 20.16 goes without. */
function checksumOf(code: Buffer): Buffer {
  const checksum = Buffer.alloc(CHECKSUM_BYTES);
  checksum.writeUInt32LE(process.getBuiltinModule?.("node:zlib").crc32(code) ?? 0);
  return checksum;
}

/** The first that was stored with this key, and is whole. */
export function readCache(places: readonly string[], key: Buffer): Buffer | undefined {
  for (const [index, file] of places.entries()) {
    const bytes = contentOf(file, index === 0);
    if (!bytes || !key.equals(bytes.subarray(0, key.length))) continue;
    const code = bytes.subarray(key.length + CHECKSUM_BYTES);
    if (checksumOf(code).equals(bytes.subarray(key.length, key.length + CHECKSUM_BYTES))) return code;
  }
  return undefined;
}

/** Closes the file. A power cut must not leave it with holes. */
function fill(fd: number, key: Buffer, make: () => Buffer): void {
  try {
    const code = make();
    writeFileSync(fd, Buffer.concat([key, checksumOf(code), code]));
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** A process that is killed as it writes leaves its draft. One that is still writing loses nothing but its turn. */
function removeDrafts(file: string): void {
  for (const name of readdirSync(dirname(file)))
    if (name.startsWith(`${basename(file)}.`)) rmSync(join(dirname(file), name), { force: true });
}

/** Stores it in the first place that can be written, if there is one. */
export function writeCache(places: readonly string[], key: Buffer, make: () => Buffer): void {
  for (const [index, file] of places.entries()) {
    const draft = `${file}.${Math.random().toString(36).slice(2)}.cache`;
    let fd: number;
    try {
      if (index > 0) makeFolder(dirname(file));
      fd = openSync(draft, "wx", 0o644);
    } catch {
      continue;
    }
    attempt(() => {
      fill(fd, key, make);
      renameSync(draft, file);
    });
    attempt(() => removeDrafts(file));
    return;
  }
}
