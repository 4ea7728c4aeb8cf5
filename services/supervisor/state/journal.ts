import { Notifier } from "../../../lib/async/notifier.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import type { Entry } from "./core/entry.ts";
import type { Pending, Store } from "./store.ts";

const JOURNAL_EVENTS = 20_000;
/** The most events that wait in memory while the disk is full. */
const UNSAVED_EVENTS = 5000;
const BATCH_EVENTS = 200;

export interface WatchRequest {
  readonly afterRevision: number | null;
  readonly sinceWallMs: number | null;
  readonly follow: boolean;
}

/** Keeps the newest events. A watcher holds only its position in the journal, so a slow one costs no memory. */
export class Journal implements Pending {
  readonly #store: Store;
  readonly #limit: number;
  readonly #notifier = new Notifier();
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
    this.#notifier.notifySoon();
  }

  /** Wakes the watchers now. `record` wakes them only after a short delay, to batch the events. */
  wakeWatchers(): void {
    this.#notifier.notify();
  }

  /** Records something about Heartwood itself. */
  notice(message: string, path = "", facts: Pick<Entry, "jobOutcome" | "state" | "token"> = {}): void {
    this.record({ kind: "notice", path, run: 0, message, ...facts });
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

  /** The newest event. */
  get last(): Entry | undefined {
    return this.#unsaved.at(-1) ?? this.#read("revision = ?", this.#revision)[0];
  }

  /** Each path that has an event after this revision. */
  pathsSince(revision: number): string[] {
    const saved = this.#store.query<{ path: string }>(
      "SELECT DISTINCT path FROM events WHERE revision > ?",
      revision,
    );
    const unsaved = this.#unsaved.filter((entry) => entry.revision > revision);
    return [...new Set([...saved, ...unsaved].map(({ path }) => path))];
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
      if (cursor >= lastWanted || !(await this.#notifier.until(() => cursor < this.#revision, signal)))
        return;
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
