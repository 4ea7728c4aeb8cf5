import { chmodSync, chownSync, mkdirSync, readdirSync, unlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt, codeOf } from "../../../lib/errors.ts";
import type { StateFolder } from "../../../lib/instance/state-folder.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";
import type { Recipe } from "../config/recipes.ts";
import { type Store, StoredMap } from "../state/store.ts";
import { isOwn } from "../tree/scope.ts";
import type { LastRun } from "./core/last-run.ts";

/** A run's id, or a name for a `check` hook. */
type Reader = number | string;

/**
 * Remembers how each child's last run ended, and writes the files that HEARTWOOD_LAST_RUN names. Each reader has a file
 * of its own, which is written when it starts and removed when it ends. So no file changes under a run.
 */
export class LastRuns {
  readonly #host: ProcessHost;
  readonly #folder: StateFolder;
  readonly #byPath: StoredMap<LastRun>;
  readonly #files = new Set<string>();
  readonly #unwanted: Reader[] = [];

  constructor(host: ProcessHost, folder: StateFolder, store: Store) {
    this.#host = host;
    this.#folder = folder;
    this.#byPath = new StoredMap(store, "last-run");
  }

  at(path: string): LastRun | undefined {
    return this.#byPath.rows.get(path);
  }

  /** Services, workers and jobs' runs have none. */
  note(path: string, describe: () => LastRun): void {
    if (!isOwn(path)) this.#byPath.set(path, describe());
  }

  forget(path: string): void {
    if (this.#byPath.rows.has(path)) this.#byPath.set(path, undefined);
  }

  /** Forgets the children that left the config while Heartwood was down. */
  keepOnly(exists: (path: string) => boolean): void {
    for (const path of [...this.#byPath.rows.keys()]) if (!exists(path)) this.forget(path);
  }

  /** Takes over the files of the runs that were adopted, and removes the others. */
  recover(isAdopted: (run: number) => boolean): void {
    for (const name of attempt(() => readdirSync(this.#folder.lastRunsFolder)) ?? []) {
      const reader = name.replace(/\.json$/, "");
      this.#files.add(reader);
      if (!isAdopted(Number(reader))) this.remove(reader);
    }
  }

  /** HEARTWOOD_LAST_RUN, if the reader has a file. */
  variableOf(reader: Reader): { HEARTWOOD_LAST_RUN: string } | undefined {
    return this.#files.has(String(reader)) ? { HEARTWOOD_LAST_RUN: this.#fileOf(reader) } : undefined;
  }

  /** If the file cannot be written, as on a full disk, the reader starts without it. */
  write(reader: Reader, { program }: Recipe, last: LastRun | undefined): void {
    this.remove(reader);
    if (!last) return;
    const file = this.#fileOf(reader);
    this.#files.add(String(reader));
    try {
      this.#create(file, `${JSON.stringify(last, null, 2)}\n`);
      if (program.user === null || process.geteuid?.() !== 0) return;
      const { uid, gid } = this.#host.findUser(program.user);
      chownSync(file, uid, gid);
      chmodSync(this.#folder.lastRunsFolder, 0o711);
    } catch {
      this.remove(reader);
    }
  }

  remove(reader: Reader): void {
    if (this.#files.delete(String(reader))) attempt(() => unlinkSync(this.#fileOf(reader)));
  }

  /** Leaves the removal to `tidy`, so that it does not delay the run that replaces this reader. */
  removeLater(reader: Reader): void {
    this.#unwanted.push(reader);
  }

  tidy(): void {
    for (const reader of this.#unwanted.splice(0)) this.remove(reader);
  }

  #fileOf(reader: Reader): string {
    return join(this.#folder.lastRunsFolder, `${reader}.json`);
  }

  #create(file: string, text: string): void {
    const write = (): void => writeFileSync(file, text, { mode: 0o600, flag: "wx" });
    try {
      write();
    } catch (error) {
      if (codeOf(error) !== "ENOENT") throw error;
      mkdirSync(this.#folder.lastRunsFolder, { mode: 0o700 });
      write();
    }
  }
}
