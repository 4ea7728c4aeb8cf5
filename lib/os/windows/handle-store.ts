import { randomUUID } from "node:crypto";
import type { LauncherLink } from "../os.ts";
import type { Api, Handle } from "./api.ts";
import { HandleTable, type Row } from "./handle-table.ts";

/** Closes the store's copies of a handle. */
export type Release = () => void;

/** What an earlier supervisor kept. The caller owns `handle`, and the store has copies until `release`. */
export interface Inherited {
  readonly handle: Handle;
  readonly release: Release;
}

interface Entry {
  readonly name: string;
  /** A copy of the store's own, for the next launcher. */
  readonly handle: Handle;
  row: Row | undefined;
}

/**
 * Keeps a copy of each handle in the launcher, so that its object stays open while either process lives. A name has
 * up to 60 ASCII characters, and several handles may share one. The names are read by later versions too.
 */
export class HandleStore {
  /** Stays the same for as long as the handles pass from each supervisor to the next. */
  readonly id: string;
  readonly #api: Api;
  readonly #folderId: string;
  readonly #entries = new Set<Entry>();
  /** The inherited entries that have not been taken, by name. */
  readonly #untaken = new Map<string, Entry[]>();
  #table: HandleTable | undefined;
  #keepsAll = false;

  constructor(api: Api, folderId: string, launcher: LauncherLink | undefined) {
    this.#api = api;
    this.#folderId = folderId;
    const table = launcher && this.#open(launcher);
    const rows = table?.read() ?? [];
    this.#table = table;
    for (const row of rows) {
      const handle = table?.copy(row);
      if (handle === undefined) break;
      const entry = { name: row.name, handle, row };
      this.#entries.add(entry);
      this.#untaken.set(row.name, [...(this.#untaken.get(row.name) ?? []), entry]);
    }
    // A part is of no use, since a run could be left with its process and without its output.
    const isWhole = table !== undefined && table.id !== "" && this.#entries.size === rows.length;
    this.id = isWhole ? table.id : randomUUID();
    if (!isWhole) this.releaseUntaken();
    if (table) table.id = this.id;
  }

  /** The names of the inherited handles that have not been taken. */
  get names(): string[] {
    return [...this.#untaken.keys()];
  }

  take(name: string): Inherited[] {
    const entries = this.#untaken.get(name) ?? [];
    this.#untaken.delete(name);
    return entries.map((entry) => ({
      handle: this.#api.copy(entry.handle),
      release: () => this.#release(entry),
    }));
  }

  releaseUntaken(): void {
    for (const entry of [...this.#untaken.values()].flat()) this.#release(entry);
    this.#untaken.clear();
  }

  /** The caller still owns its handle. */
  keep(name: string, handle: Handle): Release {
    const entry = { name, handle: this.#api.copy(handle), row: this.#table?.add(name, handle) };
    this.#entries.add(entry);
    return () => this.#release(entry);
  }

  /** From now on nothing is released, and it is left to the next supervisor to do that. */
  keepAll(): void {
    this.#keepsAll = true;
  }

  /** Puts everything into a new launcher, after the last one has ended. */
  moveTo(launcher: LauncherLink): void {
    this.#table?.close();
    const table = this.#open(launcher);
    for (const entry of this.#entries) entry.row = table?.add(entry.name, entry.handle);
    if (table) table.id = this.id;
    this.#table = table;
  }

  #open(launcher: LauncherLink): HandleTable | undefined {
    const table = HandleTable.open(this.#api, this.#folderId, launcher);
    if (!table)
      console.error(
        `the launcher (pid ${launcher.pid}) cannot hold the children's handles, so they end with this supervisor unless another launcher does`,
      );
    return table;
  }

  #release(entry: Entry): void {
    if (this.#keepsAll || !this.#entries.delete(entry)) return;
    if (entry.row) this.#table?.remove(entry.row);
    this.#api.close(entry.handle);
  }
}
