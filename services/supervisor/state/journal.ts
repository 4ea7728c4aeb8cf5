import { Bell } from "../../../lib/async/bell.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import type { Breach } from "../limits/core/breach.ts";
import type { Exit, Note } from "../tree/model.ts";
import type { Link } from "../tree/wording.ts";
import type { Pending, Store } from "./store.ts";

const JOURNAL_EVENTS = 20_000;
/** What waits in memory while the disk is full. */
const UNSAVED_EVENTS = 5000;
const BATCH_EVENTS = 200;

export interface Entry {
  readonly revision: number;
  readonly wallMs: number;
  readonly path: string;
  readonly run: number;
  readonly kind: Note["kind"] | "limit";
  readonly message: string;
  readonly exit?: Exit;
  readonly breach?: Breach;
  /** Why a run started. */
  readonly chain?: readonly Link[];
  /** The end of the output of a run that has ended. */
  readonly lastLines?: readonly string[];
}

export interface WatchRequest {
  readonly afterRevision: number | null;
  readonly sinceWallMs: number | null;
  readonly follow: boolean;
}

/** The newest events. A watcher is only a position in it, so a slow one costs no memory. */
export class Journal implements Pending {
  readonly #store: Store;
  readonly #limit: number;
  readonly #bell = new Bell();
  #unsaved: Entry[] = [];
  #revision: number;

  constructor(store: Store, limit = JOURNAL_EVENTS) {
    this.#store = store;
    this.#limit = limit;
    this.#revision =
      store.query<{ last: number | null }>("SELECT max(revision) AS last FROM events")[0]?.last ?? 0;
    store.include(this);
  }

  record(entry: Omit<Entry, "revision" | "wallMs">): void {
    this.#unsaved.push({ ...entry, revision: ++this.#revision, wallMs: Date.now() });
    if (this.#store.problem && this.#unsaved.length > UNSAVED_EVENTS) this.#unsaved.shift();
    this.#bell.ringSoon();
  }

  /** Hands the watchers what they would otherwise have in a moment. */
  wakeWatchers(): void {
    this.#bell.ring();
  }

  /** Records something about Heartwood itself. */
  notice(message: string, path = ""): void {
    this.record({ kind: "notice", path, run: 0, message });
    this.#store.flush();
  }

  /** A child's newest events, or those of one of its runs, newest first. */
  about(path: string, run: number | null, limit: number): Entry[] {
    const unsaved = this.#unsaved.filter(
      (entry) => entry.path === path && (run === null || entry.run === run),
    );
    const saved = this.#read(
      "path = ?1 AND (?2 IS NULL OR run = ?2) ORDER BY revision DESC LIMIT ?3",
      path,
      run,
      limit,
    );
    return [...unsaved.reverse(), ...saved].slice(0, limit);
  }

  async *watch(
    { afterRevision, sinceWallMs, follow }: WatchRequest,
    signal: AbortSignal,
  ): AsyncGenerator<Entry[]> {
    let cursor = afterRevision ?? Math.max(this.#revision - this.#limit, 0);
    if (sinceWallMs !== null) {
      const [first] = this.#read(
        "revision > ? AND wall_ms >= ? ORDER BY revision LIMIT 1",
        cursor,
        sinceWallMs,
      );
      const start = first ?? this.#unsaved.find((entry) => entry.wallMs >= sinceWallMs);
      if (afterRevision === null) cursor = start ? start.revision - 1 : this.#revision;
    }
    const lastWanted = follow ? Number.POSITIVE_INFINITY : this.#revision;
    for (;;) {
      if (cursor < this.#revision - this.#limit || cursor > this.#revision) {
        const message = `the journal cannot resume after revision ${cursor}; list again, then watch with no after_revision`;
        throw new RpcError(Status.OUT_OF_RANGE, "REVISION_GONE", message);
      }
      if (cursor >= lastWanted || !(await this.#bell.until(() => cursor < this.#revision, signal))) return;
      if (cursor < this.#revision - this.#limit) continue;
      const saved = this.#read("revision > ? ORDER BY revision LIMIT ?", cursor, BATCH_EVENTS);
      const entries =
        saved.length > 0
          ? saved
          : this.#unsaved.filter((entry) => entry.revision > cursor).slice(0, BATCH_EVENTS);
      cursor = entries.at(-1)?.revision ?? this.#revision;
      yield entries.filter((entry) => entry.wallMs >= (sinceWallMs ?? 0));
    }
  }

  isEmpty(): boolean {
    return this.#unsaved.length === 0;
  }

  write(): void {
    this.#store.execute("DELETE FROM events WHERE revision <= ?", this.#revision - this.#limit);
    for (const entry of this.#unsaved.slice(-this.#limit)) {
      this.#store.execute(
        "INSERT INTO events VALUES (?, ?, ?, ?, ?)",
        entry.revision,
        entry.wallMs,
        entry.path,
        entry.run,
        JSON.stringify(entry),
      );
    }
  }

  committed(): void {
    this.#unsaved = [];
  }

  #read(where: string, ...values: (string | number | null)[]): Entry[] {
    return this.#store
      .query<{ value: string }>(`SELECT value FROM events WHERE ${where}`, ...values)
      .map((row) => JSON.parse(row.value) as Entry);
  }
}
