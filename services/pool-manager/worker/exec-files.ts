// The files through which an `exec` command saves its place, reports progress and asks for a delay. Files work in
// every language and on every system, and no output that a command passes on can be mistaken for them.
import {
  lstatSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseDuration } from "../../../lib/config/units.ts";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import { type Encoded, jsonProblem } from "../../../lib/tasks/data.ts";
import { clip, MAX_DATA_BYTES, MAX_PROGRESS_CHARACTERS, tooLarge } from "../../../lib/tasks/limits.ts";
import type { Reporter } from "./runner.ts";

const POLL_MS = 100;
/** A file's time is coarse, so one that was written this recently may have changed without a new time. */
const RECENT_MS = 2000;
const FOLDER = /^heartwood-task-(\d+)-/;

function isGone(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "ESRCH";
  }
}

/** Removes the folders that this user's killed workers have left. */
export function removeAbandonedFolders(): void {
  try {
    for (const name of readdirSync(tmpdir())) {
      const [pid, path] = [FOLDER.exec(name)?.[1], join(tmpdir(), name)];
      if (pid && isGone(Number(pid)) && lstatSync(path).uid === (process.getuid?.() ?? 0))
        rmSync(path, { recursive: true, force: true });
    }
  } catch {
    // Another worker is doing the same, or there is no temporary folder.
  }
}

/** One attempt's private folder, which is watched until `close`. */
export class ExecFiles {
  readonly #folder = mkdtempSync(join(tmpdir(), `heartwood-task-${process.pid}-`));
  readonly #reporter: Reporter;
  readonly #warn: (message: string) => void;
  readonly #timer: NodeJS.Timeout;
  readonly #seen = new Map<string, { readonly stamp: string; readonly text: string }>();
  /** Why the checkpoint in the file cannot be saved. While the command runs it may only be half written. */
  #problem: string | undefined;
  #isClosed = false;

  constructor(saved: Encoded | undefined, reporter: Reporter, warn: (message: string) => void) {
    this.#reporter = reporter;
    this.#warn = warn;
    if (saved !== undefined) writeFileSync(this.#path("saved"), saved);
    this.#timer = setInterval(() => this.#poll(), POLL_MS);
  }

  get variables(): Record<string, string> {
    return {
      HEARTWOOD_TASK_SAVE: this.#path("save"),
      HEARTWOOD_TASK_SAVED: this.#path("saved"),
      HEARTWOOD_TASK_PROGRESS: this.#path("progress"),
      HEARTWOOD_TASK_RETRY_AFTER: this.#path("retry-after"),
    };
  }

  /** Saves the last checkpoint and removes the folder. Returns the delay that the command asked for, or 0. */
  close(): number {
    if (this.#isClosed) return 0;
    this.#isClosed = true;
    clearInterval(this.#timer);
    try {
      // This succeeds for most commands, which write none of the files.
      rmdirSync(this.#folder);
      return 0;
    } catch {
      this.#poll();
    }
    if (this.#problem) this.#warn(`the checkpoint was not saved: ${this.#problem}`);
    const asked = this.#changed("retry-after");
    const delayMs = parseDuration(asked);
    if (asked?.trim() && delayMs === undefined) this.#warn("$HEARTWOOD_TASK_RETRY_AFTER holds no duration");
    try {
      rmSync(this.#folder, { recursive: true, force: true });
    } catch (error) {
      this.#warn(messageOf(error));
    }
    return delayMs ?? 0;
  }

  #path(name: string): string {
    return join(this.#folder, name);
  }

  /** A file's text, if that has changed since the last call. */
  #changed(name: string): string | undefined {
    try {
      const stats = statSync(this.#path(name), { throwIfNoEntry: false });
      if (!stats?.isFile()) return undefined;
      if (stats.size > MAX_DATA_BYTES) throw new Error(tooLarge("it", stats.size));
      const seen = this.#seen.get(name);
      const stamp = `${stats.ino} ${stats.size} ${stats.mtimeMs}`;
      if (seen?.stamp === stamp) return undefined;
      const text = readFileSync(this.#path(name), "utf8").replace(/^\uFEFF/, "");
      this.#seen.set(name, { stamp: Date.now() - stats.mtimeMs < RECENT_MS ? "" : stamp, text });
      return text === seen?.text ? undefined : text;
    } catch (error) {
      if (name === "save") this.#problem = messageOf(error);
      return undefined;
    }
  }

  #poll(): void {
    const [, fraction, message = ""] = /^\s*(\d*\.?\d+)\s*(.*)/.exec(this.#changed("progress") ?? "") ?? [];
    if (fraction) this.#reporter.progress(Number(fraction), clip(message.trim(), MAX_PROGRESS_CHARACTERS));
    const text = this.#changed("save");
    if (text === undefined) return;
    const problem = jsonProblem(text);
    this.#problem = problem && `it is not JSON: ${problem}`;
    if (!problem) this.#save(text).catch((error) => this.#warn(messageOf(error)));
  }

  async #save(text: string): Promise<void> {
    await this.#reporter.save(text);
    if (this.#isClosed) return;
    writeFileSync(this.#path("saved.new"), text);
    renameSync(this.#path("saved.new"), this.#path("saved"));
  }
}
