import { randomUUID } from "node:crypto";
import { attempt } from "../../errors.ts";
import type { LauncherLink, ProcessId } from "../os.ts";
import type { Api, Handle } from "./api.ts";
import { HandleTable, type Row } from "./handle-table.ts";

/** Closes the store's copies of a handle. */
export type Release = () => void;

/** What an earlier supervisor kept. The caller owns `handle`, and the store has copies until `release`. */
export interface Inherited {
  readonly handle: Handle;
  readonly release: Release;
}

export type NamedHandle = readonly [name: string, handle: Handle];

interface Entry {
  readonly name: string;
  /** A copy of the store's own, for the next launcher. */
  readonly handle: Handle;
  row: Row | undefined;
}

function append(byName: Map<string, Entry[]>, entry: Entry): void {
  byName.set(entry.name, [...(byName.get(entry.name) ?? []), entry]);
}

/**
 * Keeps a copy of each handle in the launcher, so that its object stays open while either process lives. A child is
 * given copies of those of its own run, in case both end. A name has up to 60 ASCII characters, and several handles may
 * share one. The names are read by later versions too.
 */
export class HandleStore {
  /** Stays the same for as long as the handles pass from each supervisor to the next. */
  readonly id: string;
  /** Whether the launcher had the handles, as it has unless this is the first supervisor of an `up`. */
  readonly isFromLauncher: boolean;
  readonly #api: Api;
  readonly #folderId: string;
  /** By name. */
  readonly #entries = new Map<string, Entry[]>();
  /** The inherited entries that have not been taken, by name. */
  readonly #untaken = new Map<string, Entry[]>();
  #table: HandleTable | undefined;

  /** `listProcesses` gives all of the state folder's. They are asked for their handles if the launcher has none. */
  constructor(
    api: Api,
    folderId: string,
    launcher: LauncherLink | undefined,
    listProcesses: () => ProcessId[],
  ) {
    this.#api = api;
    this.#folderId = folderId;
    const table = launcher && this.#open(launcher);
    const rows = table?.read() ?? [];
    const copies = table && this.#copyAll(table, rows);
    this.#table = table;
    this.isFromLauncher = copies !== undefined;
    if (copies) for (const entry of copies) this.#inherit(entry);
    else for (const row of rows) table?.remove(row);
    this.id = (copies ? table?.id : this.#gather(listProcesses())) ?? randomUUID();
    if (table) table.id = this.id;
  }

  /** The names of the inherited handles that have not been taken. */
  get names(): string[] {
    return [...this.#untaken.keys()];
  }

  /** Whether there is such an inherited handle that has not been taken. */
  has(name: string): boolean {
    return this.#untaken.has(name);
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
    append(this.#entries, entry);
    return () => this.#release(entry);
  }

  /** The store still owns them. */
  handlesNamed(names: readonly string[]): NamedHandle[] {
    return names.flatMap((name) =>
      (this.#entries.get(name) ?? []).map(({ handle }): NamedHandle => [name, handle]),
    );
  }

  /** Gives a child's process copies, in this order, which it has until it ends. It stops at the first that fails. */
  entrust(child: ProcessId, handles: readonly NamedHandle[]): void {
    const table = attempt(() => HandleTable.ofChild(this.#api, this.#folderId, child, true));
    if (table?.id === "" && handles.every(([name, handle]) => table.add(name, handle))) table.id = this.id;
    table?.close();
  }

  /** Puts everything into a new launcher, after the last one has ended. */
  moveTo(launcher: LauncherLink): void {
    this.#table?.close();
    const table = this.#open(launcher);
    for (const entry of [...this.#entries.values()].flat()) entry.row = table?.add(entry.name, entry.handle);
    if (table) table.id = this.id;
    this.#table = table;
  }

  #open(launcher: LauncherLink): HandleTable | undefined {
    const table = HandleTable.ofLauncher(this.#api, this.#folderId, launcher);
    if (!table)
      console.error(
        `the launcher (pid ${launcher.pid}) cannot hold the children's handles, so the exit code of one that ends between two supervisors will be unknown`,
      );
    return table;
  }

  /** Undefined unless the table is whole, since a run could otherwise be left with its process and without its output. */
  #copyAll(table: HandleTable, rows: readonly Row[]): Entry[] | undefined {
    if (table.id === "") return undefined;
    const copies = rows.flatMap((row) => {
      const handle = table.copy(row);
      return handle === undefined ? [] : [{ name: row.name, handle, row }];
    });
    if (copies.length === rows.length) return copies;
    for (const { handle } of copies) this.#api.close(handle);
    return undefined;
  }

  /** Inherits what these processes were entrusted with, and has the launcher hold it. Returns the id that it came with. */
  #gather(processes: readonly ProcessId[]): string | undefined {
    let id: string | undefined;
    for (const each of processes) {
      const table = HandleTable.ofChild(this.#api, this.#folderId, each, false);
      if (!table) continue;
      // With a pid file, two processes have the handles of one run.
      const rows = table.read().filter(({ name }) => !this.has(name));
      const copies = table.id === (id ?? table.id) ? this.#copyAll(table, rows) : undefined;
      if (copies) id = table.id;
      for (const { name, handle } of copies ?? [])
        this.#inherit({ name, handle, row: this.#table?.add(name, handle) });
      table.close();
    }
    return id;
  }

  #inherit(entry: Entry): void {
    append(this.#entries, entry);
    append(this.#untaken, entry);
  }

  #release(entry: Entry): void {
    const named = this.#entries.get(entry.name) ?? [];
    if (!named.includes(entry)) return;
    named.splice(named.indexOf(entry), 1);
    if (named.length === 0) this.#entries.delete(entry.name);
    if (entry.row) this.#table?.remove(entry.row);
    this.#api.close(entry.handle);
  }
}
