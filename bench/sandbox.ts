import { execFile, execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { numbersIn, readProc } from "../lib/os/linux/proc.ts";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));

const TIMEOUT_MS = 300_000;
const POLL_MS = 10;

/** A line that bench/child.c wrote. */
export interface Note {
  readonly pid: number;
  readonly atMs: number;
}

/** The same clock as the child's. */
export function nowMs(): number {
  return Number(process.hrtime.bigint()) / 1e6;
}

export async function until<T>(what: string, look: () => T | undefined | false): Promise<T> {
  for (const giveUpAtMs = nowMs() + TIMEOUT_MS; nowMs() < giveUpAtMs; await sleep(POLL_MS)) {
    const found = look();
    if (found !== undefined && found !== false) return found;
  }
  throw new Error(`gave up waiting until ${what}`);
}

export function isAlive(pid: number): boolean {
  return /\) [^ZX] [^)]*$/.test(readProc(`${pid}/stat`));
}

export function parentOf(pid: number): number {
  return Number(/^PPid:\s*(\d+)/m.exec(readProc(`${pid}/status`))?.[1]);
}

/** A folder for one measurement. All that is started in it is marked, so that it can be counted and ended. */
export class Sandbox {
  readonly folder: string;
  /** A copy, since sharing its pages with the benchmark's own process would make a manager look smaller. */
  readonly node: string;
  readonly #program: string;
  readonly #mark = randomUUID();
  /** By kind, those that have been read. */
  readonly #notes = new Map<string, Note[]>();
  #notesBytes = 0;

  private constructor(scratch: string) {
    this.folder = mkdtempSync(join(scratch, "s"));
    this.#program = join(scratch, "bench-child");
    this.node = join(scratch, "node");
    if (!existsSync(this.node)) copyFileSync(process.execPath, this.node);
    if (!existsSync(this.#program))
      execFileSync("cc", ["-O2", "-o", this.#program, join(ROOT, "bench", "child.c")]);
    this.write("notes", "");
  }

  static async use<T>(scratch: string, measure: (sandbox: Sandbox) => Promise<T>): Promise<T> {
    const sandbox = new Sandbox(scratch);
    const interrupted = (): void => void sandbox.#clear().then(() => process.exit(1));
    process.once("SIGINT", interrupted);
    try {
      return await measure(sandbox);
    } finally {
      process.off("SIGINT", interrupted);
      await sandbox.#clear();
    }
  }

  path(...names: string[]): string {
    return join(this.folder, ...names);
  }

  write(name: string, text: string): string {
    writeFileSync(this.path(name), text, { mode: 0o700 });
    return this.path(name);
  }

  childCommand(...mode: string[]): string[] {
    return [this.#program, this.path("notes"), ...mode];
  }

  /** Resolves to its output. */
  async run(file: string, args: readonly string[], env: Record<string, string> = {}): Promise<string> {
    const options = { cwd: this.folder, env: { ...this.#environment(), ...env }, maxBuffer: 2 ** 28 };
    return (await promisify(execFile)(file, args, options)).stdout;
  }

  launch(file: string, args: readonly string[]): void {
    spawn(file, args, { cwd: this.folder, env: this.#environment(), stdio: "ignore" });
  }

  /** It parses only what is new, since it is polled while a manager is being timed on the same cores. */
  notes(what: string): readonly Note[] {
    if (statSync(this.path("notes")).size > this.#notesBytes) {
      const fresh = readFileSync(this.path("notes")).toString("latin1", this.#notesBytes);
      for (const line of fresh.split("\n").slice(0, -1)) {
        const [kind = "", pid, atMs] = line.split(" ");
        const notes = this.#notes.get(kind) ?? [];
        notes.push({ pid: Number(pid), atMs: Number(atMs) });
        this.#notes.set(kind, notes);
        this.#notesBytes += line.length + 1;
      }
    }
    return this.#notes.get(what) ?? [];
  }

  /** The note of that kind and number, counted from 1. */
  untilNote(what: string, number: number): Promise<Note> {
    return until(`${what} number ${number}`, () => this.notes(what)[number - 1]);
  }

  /** Refuses a process that was not started here. The parent of an orphan is the machine's init. */
  killManager(pid: number): void {
    if (!this.#managers().includes(pid)) throw new Error(`pid ${pid} is not one of the manager's processes`);
    process.kill(pid, "SIGKILL");
  }

  /** The proportional memory of the manager's own processes. */
  memoryMb(): number {
    const sizes = this.#managers().map((pid) => /^Pss:\s*(\d+)/m.exec(readProc(`${pid}/smaps_rollup`))?.[1]);
    return sizes.reduce((sum, kilobytes) => sum + Number(kilobytes ?? 0), 0) / 1024;
  }

  /** The share of one core that the manager's own processes use over a time. */
  async cpuPercent(spanMs: number): Promise<number> {
    const threads = this.#managers().flatMap((pid) =>
      numbersIn(`/proc/${pid}/task`).map((thread) => `${pid}/task/${thread}/schedstat`),
    );
    const usedMs = (): number[] => threads.map((file) => Number(readProc(file).split(" ")[0]) / 1e6);
    const before = usedMs();
    await sleep(spanMs);
    // A thread that has ended meanwhile reads as 0.
    const spentMs = usedMs().reduce((sum, ms, index) => sum + Math.max(ms - (before[index] ?? 0), 0), 0);
    return (spentMs / spanMs) * 100;
  }

  #environment(): NodeJS.ProcessEnv {
    const home = { XDG_STATE_HOME: this.path("home/state"), XDG_CACHE_HOME: this.path("home/cache") };
    // Extra certificates would add a tenth of a second to each start of Node.js.
    return { ...process.env, ...home, NODE_EXTRA_CA_CERTS: undefined, BENCH_SANDBOX: this.#mark };
  }

  #marked(): number[] {
    return readdirSync("/proc")
      .map(Number)
      .filter((pid) => pid > 0 && readProc(`${pid}/environ`).includes(this.#mark));
  }

  #managers(): number[] {
    return this.#marked().filter((pid) => readProc(`${pid}/comm`) !== "bench-child\n");
  }

  async #clear(): Promise<void> {
    await until("all that the measurement started is gone", () => {
      const pids = this.#marked();
      for (const pid of pids) {
        try {
          process.kill(pid, "SIGKILL");
        } catch {
          // It has just ended.
        }
      }
      return pids.length === 0;
    });
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
