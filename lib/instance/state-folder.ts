import { createHash, randomBytes } from "node:crypto";
import {
  chmodSync,
  closeSync,
  existsSync,
  fsyncSync,
  openSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { signToken, TOKEN_PREFIX, verifyToken } from "../access/tokens.ts";
import { attempt, codeOf } from "../errors.ts";
import type { OperatingSystem } from "../os/os.ts";
import { recordLoss } from "../storage/losses.ts";
import { type Endpoints, SERVICE_NAMES, type ServiceName } from "./endpoints.ts";
import { makeFolder } from "./make-folder.ts";
import { findRuntimeFolder } from "./runtime-folder.ts";

const INSTANCE_FORMAT = 1;
/** A Unix socket's path must fit 104 bytes on macOS and 108 on Linux. */
export const MAX_SOCKET_PATH_BYTES = 100;
/** Windows does not replace a file while a command or a virus scanner is reading it. */
const REPLACE = { tries: process.platform === "win32" ? 40 : 1, pauseMs: 25 } as const;

export const SHORTEST_SECRET = 16;
/** All that Heartwood keeps in a state folder, as patterns for .gitignore. */
const OWN_FILES = [
  ...SERVICE_NAMES.map((name) => `${name}.db*`),
  ...["secret", "token", "id", "instance.json", "trouble", "exits"].flatMap((name) => [name, `${name}.new`]),
  ...SERVICE_NAMES.map((name) => `${name}.tokens.json*`),
  ...["tokens.json", "tokens.json.new", "host-id", "host-id.new"],
  ...["lock", "lock.*", "launcher.log", "stop-launcher", "dashboard.html", "router.sock"],
  ...["supervisor.reserve", "logs", "pipes", "last-runs", "notify", "screens", "stamps", "damaged"],
];

export function isOwnFile(name: string): boolean {
  return OWN_FILES.some((own) => (own.endsWith("*") ? name.startsWith(own.slice(0, -1)) : name === own));
}

export function randomSecret(): string {
  return randomBytes(32).toString("base64url");
}

export function hashOf(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 16);
}

function replace(draft: string, file: string): void {
  for (let tried = 1; ; tried++) {
    try {
      renameSync(draft, file);
      return;
    } catch (error) {
      if (tried === REPLACE.tries) throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, REPLACE.pauseMs);
    }
  }
}

export interface ConfigFiles {
  /** Paths are relative to it. */
  readonly configFile: string;
  /** The files that are laid over it, in order. */
  readonly overlays?: readonly string[];
}

/** What a command needs to find an instance. It outlives the instance, so that its ports and files are remembered. */
export interface InstanceRecord extends Endpoints, ConfigFiles {}

/** The id, and where the folder was when it got it. That tells a folder that has moved from a copy. */
export interface Identity {
  readonly id: string;
  readonly realPath: string;
  readonly inode: string;
  readonly mounts: string;
}

/** Names the files in a state folder, and reads and writes the small ones that its processes share. */
export class StateFolder {
  readonly path: string;
  readonly #os: OperatingSystem | undefined;
  #id: string | undefined;

  /** The path is kept as it is given, so that a link in it is followed anew each time. */
  constructor(path: string, os?: OperatingSystem) {
    this.path = path;
    this.#os = os;
  }

  /** Makes the folder unless it exists, and protects it. On Windows that, and a private secret, take `os`. */
  static create(path: string, os?: OperatingSystem): StateFolder {
    const folder = new StateFolder(path, os);
    if (makeFolder(path)) os?.makePrivate(path);
    const isOurs = ["secret", "instance.json", "id"].some((name) => existsSync(join(path, name)));
    if (!isOurs && folder.read("token")?.startsWith(TOKEN_PREFIX) === false) {
      throw new Error(
        `${path} has a file named token that is not Heartwood's; give it a state folder of its own`,
      );
    }
    folder.protect();
    return folder;
  }

  /** Keeps git and other users out. A folder that holds other files too keeps its mode, and git its view of those. */
  protect(): void {
    const ignored = this.read(".gitignore") ?? "";
    const lines = ignored.split(/\r?\n/);
    const { mode } = statSync(this.path);
    const isOpen = process.platform !== "win32" && (mode & 0o066) !== 0;
    if (!isOpen && (lines.includes("*") || lines.includes("/tokens.json"))) return;
    const isShared = !readdirSync(this.path).every(
      (name) => name.startsWith(".gitignore") || isOwnFile(name),
    );
    const missing = (isShared ? OWN_FILES.map((name) => `/${name}`) : ["*"]).filter(
      (line) => !lines.includes(line),
    );
    try {
      if (!lines.includes("*") && missing.length > 0)
        this.write(".gitignore", [...(ignored ? [ignored.trimEnd()] : []), ...missing, ""].join("\n"));
      if (isOpen && !isShared) chmodSync(this.path, 0o700);
    } catch (error) {
      // On a full disk no secret can be written either, and a mounted folder may be someone else's.
      // Services that share the folder and start together may also write that file at the same moment.
      if (!["ENOSPC", "EDQUOT", "EPERM", "EEXIST", "ENOENT"].includes(codeOf(error) ?? "")) throw error;
    }
  }

  /** Whether an instance has ever come up in it. */
  get hasBeenUsed(): boolean {
    return existsSync(join(this.path, "instance.json"));
  }

  get lockFile(): string {
    return join(this.path, "lock");
  }

  get logsFolder(): string {
    return join(this.path, "logs");
  }

  /** Holds the files that HEARTWOOD_LAST_RUN names. */
  get lastRunsFolder(): string {
    return join(this.path, "last-runs");
  }

  /** Holds the screen of each run that has a terminal. */
  get screensFolder(): string {
    return join(this.path, "screens");
  }

  get pipesFolder(): string {
    return join(findRuntimeFolder(this.id) ?? this.path, "pipes");
  }

  /** Takes what the launcher and the supervisor print when they cannot log, as in a crash. */
  get launcherLog(): string {
    return join(this.path, "launcher.log");
  }

  /** Marks the instance's processes. The first release stored none, and went by the folder's path. */
  get id(): string {
    this.#id ??=
      this.readIdentity()?.id ?? hashOf(existsSync(this.path) ? realpathSync.native(this.path) : this.path);
    return this.#id;
  }

  readIdentity(): Identity | undefined {
    const identity = this.#readJson<Identity>("id");
    return /^[\da-f]{16}$/.test(identity?.id ?? "") ? identity : undefined;
  }

  /** Pass undefined once no process carries the id any more. */
  writeIdentity(identity: Identity | undefined): void {
    if (identity === undefined) rmSync(join(this.path, "id"), { force: true });
    else this.write("id", `${JSON.stringify(identity)}\n`);
    this.#id = identity?.id ?? this.#id;
  }

  /** The router's named pipe or Unix socket. */
  get socket(): string {
    if (process.platform === "win32") return `\\\\.\\pipe\\heartwood-${this.id}`;
    const inside = join(findRuntimeFolder(this.id) ?? this.path, "router.sock");
    return Buffer.byteLength(inside) <= MAX_SOCKET_PATH_BYTES ? inside : `/tmp/heartwood-${this.id}.sock`;
  }

  database(service: ServiceName): string {
    return join(this.path, `${service}.db`);
  }

  /**
   * Makes the secret and the admin token, unless they are sound; a `given` secret replaces ours. Call it with the lock
   * held.
   */
  ensureSecret(given?: string): void {
    const stored = this.read("secret");
    const kept = this.soundSecret();
    const secret = given ?? kept ?? randomSecret();
    if (stored !== undefined && (given ?? kept) === undefined) {
      const text =
        "was empty or damaged, and has been made anew. Earlier tokens no longer work: `heartwood token` makes others";
      recordLoss(join(this.path, "secret"), text);
    }
    this.write("secret", `${secret}\n`);
    this.write("token", `${signToken(secret, { scope: "admin" })}\n`);
  }

  /** The secret, unless it is damaged. A generated one is checked by its format, and a given one by the stored token. */
  soundSecret(): string | undefined {
    const secret = this.read("secret")?.trim() ?? "";
    const isGiven = secret.length >= SHORTEST_SECRET && verifyToken(secret, this.adminToken() ?? "");
    return /^[\w-]{43}$/.test(secret) || isGiven ? secret : undefined;
  }

  secret(): string {
    const secret = this.soundSecret();
    if (secret === undefined) throw new Error(`${join(this.path, "secret")} is missing or damaged`);
    return secret;
  }

  adminToken(): string | undefined {
    const token = this.read("token")?.trim();
    return token?.startsWith(TOKEN_PREFIX) ? token : undefined;
  }

  /** What went wrong in the last shutdown, for the `down` that waited for it. */
  readTrouble(): string | undefined {
    return this.read("trouble");
  }

  writeTrouble(text: string | undefined): void {
    try {
      if (text === undefined) rmSync(join(this.path, "trouble"), { force: true });
      else this.write("trouble", text);
    } catch {
      // The folder is gone or full. The launcher is told the same.
    }
  }

  /** Undefined if it is missing or damaged. */
  readInstance(): InstanceRecord | undefined {
    const stored = this.#readJson<InstanceRecord & { format: number }>("instance.json");
    if (typeof stored?.format !== "number") return undefined;
    const { format, ...record } = stored;
    if (format > INSTANCE_FORMAT) {
      throw new Error(`${this.path} was written by a newer Heartwood (format ${format}); upgrade to open it`);
    }
    return record;
  }

  writeInstance(record: InstanceRecord): void {
    this.write("instance.json", `${JSON.stringify({ format: INSTANCE_FORMAT, ...record }, null, 2)}\n`);
  }

  read(name: string): string | undefined {
    try {
      return readFileSync(join(this.path, name), "utf8");
    } catch (error) {
      if (["ENOENT", "ENOTDIR", "EISDIR"].includes(codeOf(error) ?? "")) return undefined;
      throw error;
    }
  }

  /** Writes a small file for its owner alone, in one step, unless it holds this text already. */
  write(name: string, text: string): void {
    if (this.read(name) === text) return;
    const file = join(this.path, name);
    const draft = `${file}.new`;
    rmSync(draft, { force: true });
    const fd = this.#os ? this.#os.createPrivate(draft) : openSync(draft, "w", 0o600);
    try {
      writeFileSync(fd, text);
      fsyncSync(fd);
    } finally {
      closeSync(fd);
    }
    replace(draft, file);
  }

  #readJson<T>(name: string): T | undefined {
    const text = this.read(name);
    return attempt(() => JSON.parse(text ?? "") ?? undefined);
  }
}
