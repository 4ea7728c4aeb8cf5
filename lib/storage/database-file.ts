// A service's database as a file that anything may happen to. What can be saved is saved, and a loss is recorded.

import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { SECOND_MS, untilTickMs } from "../async/ticks.ts";
import { attempt, messageOf } from "../errors.ts";
import { compact } from "./compact.ts";
import { loadCopy } from "./copy.ts";
import { connect, type Database, isDamage, prepareForUse, type Statement } from "./database.ts";
import { DatabaseWatch } from "./database-watch.ts";
import { FileChanges, TRUSTED_MS } from "./file-changes.ts";
import { recordLoss } from "./losses.ts";
import {
  describeLoss,
  draftOf,
  markDamaged,
  markRebuilt,
  rebuild,
  stampIn,
  stampOf,
  takeRebuilt,
  tryToOpen,
} from "./recovery.ts";
import { dropPartialPage, type Schema, salvage } from "./salvage.ts";
import type { Stamp } from "./stamp.ts";

/** The supervisor makes a state folder again within a second or two. A service that runs apart has to do it itself. */
const FOLDER_PATIENCE = 5;

export class DatabaseFile implements Database {
  /** Whether something was lost before it was opened. */
  readonly hasLost: boolean = false;
  readonly #file: string;
  readonly #schema: Schema;
  readonly #stamp: Stamp | undefined;
  readonly #database: Database;
  readonly #watch: DatabaseWatch | undefined;
  /** The lock file is among them, because the supervisor takes it out of a folder that was renamed. */
  readonly #changes = new FileChanges(() => [this.#file, `${this.#file}-wal`, this.#lockFile]);
  #hasSeenDamage = false;
  #commits = 0;
  readonly #counting: Statement | undefined;
  #hasMetDamage = false;
  #isInTransaction = false;
  #isClosed = false;
  #timer: NodeJS.Timeout | undefined;

  /** Brings it to the current format. A newer one is refused. One in memory may begin as a copy of the file `copyOf`. */
  constructor(file: string, schema: Schema, copyOf?: string) {
    this.#file = file;
    this.#schema = schema;
    if (file === ":memory:") {
      this.#database = connect(file);
      if (copyOf !== undefined) loadCopy(this.#database, copyOf, schema.migrations);
      prepareForUse(this.#database, schema.migrations);
      return;
    }
    this.#stamp = stampOf(file);
    let database: Database | undefined;
    try {
      const wasRebuilt = takeRebuilt(file);
      const stamped = this.#stamp.read();
      const opened = tryToOpen(file, schema, stamped !== undefined);
      if (typeof opened === "string") rebuild(file, schema, opened, stamped ?? 0);
      database = typeof opened === "string" ? connect(file) : opened;
      prepareForUse(database, schema.migrations);
      this.#commits = stampIn(database);
      const isBehind = typeof opened !== "string" && this.#commits < (stamped ?? 0);
      if (isBehind)
        recordLoss(
          file,
          `lacks its latest changes, as when its write-ahead log is lost. Some ${schema.holds} may be lost`,
        );
      this.hasLost = wasRebuilt || isBehind || typeof opened === "string";
      this.#stamp.create(this.#commits);
      this.#watch = new DatabaseWatch(file);
      this.#database = database;
      this.#counting = this.#prepareCounting();
    } catch (error) {
      database?.close();
      throw new Error(`${file} cannot be opened: ${messageOf(error)}`, { cause: error });
    }
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** Whether `needsReplacing` has found it sound, and nothing has touched it since. */
  get isUntouched(): boolean {
    return this.#changes.isWatching && !this.#hasSeenDamage && !this.#hasMetDamage;
  }

  static hasExisted(file: string): boolean {
    return existsSync(file) || stampOf(file).read() !== undefined;
  }

  exec(sql: string): void {
    if (sql === "COMMIT" || sql === "ROLLBACK") this.#isInTransaction = false;
    this.#writing(() => this.#database.exec(sql));
    if (sql === "BEGIN") this.#isInTransaction = true;
  }

  prepare<Row = unknown>(sql: string): Statement<Row> {
    const statement = this.#noting(() => this.#database.prepare<Row>(sql));
    return {
      run: (...values) => this.#writing(() => statement.run(...values)),
      get: (...values) => this.#noting(() => statement.get(...values)),
      all: (...values) => this.#noting(() => statement.all(...values)),
    };
  }

  /**
   * Call it inside a transaction that will be synced, and what it returns once that is on the disk. The loss of that
   * transaction is then noticed.
   */
  count(): () => void {
    if (!this.#counting) return () => {};
    this.#counting.run(++this.#commits);
    const commits = this.#commits;
    return () => this.#stamp?.write(commits);
  }

  /**
   * If the file has been removed or damaged, writes a new one from this connection, closes that, and returns true.
   * Throws if it cannot yet. `holds` is for an owner that can restore the rest from its memory.
   */
  replaceIfDamaged(holds = this.#schema.holds): boolean {
    const damage = this.#hasMetDamage ? "damaged" : this.#watch?.damage();
    if (!damage) return false;
    if (damage === "damaged") dropPartialPage(this.#file);
    const saved = salvage(this.#database, draftOf(this.#file), this.#schema, damage === "damaged");
    const what = `was ${damage === "replaced" ? "replaced" : "damaged"} while it was in use`;
    markRebuilt(this.#file, damage === "removed" && saved === "all" ? "" : describeLoss(what, saved, holds));
    this.#disconnect();
    takeRebuilt(this.#file);
    return true;
  }

  /** Whether the file has been removed or damaged. It looks only if something has touched the file. */
  needsReplacing(): boolean {
    if (this.#hasMetDamage) return true;
    if (!this.#watch || !(this.#hasSeenDamage || this.#changes.take())) return false;
    // If the look fails, the next call looks again.
    this.#hasSeenDamage = true;
    this.#hasSeenDamage = this.#watch.damage() !== undefined;
    return this.#hasSeenDamage;
  }

  /** Looks at the file within a second of any change. Once it has been replaced, the owner must start afresh from the new one. */
  watch(onReplaced: () => void): void {
    const folder = dirname(this.#file);
    let waited = 0;
    const lookAtTick = (periodMs: number): void => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(look, untilTickMs(periodMs)).unref();
    };
    const look = (): void => {
      let isSound = false;
      try {
        this.#changes.close();
        isSound = !this.needsReplacing();
        if (!isSound && (this.#isFolderInPlace || ++waited >= FOLDER_PATIENCE)) {
          mkdirSync(folder, { recursive: true, mode: 0o700 });
          this.replaceIfDamaged();
        }
      } catch (error) {
        console.error(
          `${this.#file} has been removed or damaged, and cannot be written anew: ${messageOf(error)}`,
        );
      }
      if (this.#isClosed) onReplaced();
      else lookAtTick(isSound && this.#changes.isWatching ? TRUSTED_MS : SECOND_MS);
    };
    this.#changes.onChange = () => lookAtTick(SECOND_MS);
    lookAtTick(SECOND_MS);
  }

  close(): void {
    // If the disk is too full for this, the next start finds what is missing.
    if (!this.#isClosed && this.#isFolderInPlace) attempt(() => this.replaceIfDamaged());
    if (this.#isClosed) return;
    compact(this.#database);
    this.#disconnect();
  }

  /** The supervisor puts the lock file back last. */
  get #isFolderInPlace(): boolean {
    return existsSync(this.#lockFile);
  }

  get #lockFile(): string {
    return join(dirname(this.#file), "lock");
  }

  /** The table is no part of the format, since an older version may ignore it. On a full disk it waits for the next start. */
  #prepareCounting(): Statement | undefined {
    return attempt(() => {
      this.exec("CREATE TABLE IF NOT EXISTS stamp (id INTEGER PRIMARY KEY, commits INTEGER NOT NULL)");
      return this.prepare("INSERT OR REPLACE INTO stamp VALUES (1, ?)");
    });
  }

  #writing<T>(work: () => T): T {
    const watch = this.#isInTransaction ? undefined : this.#watch;
    watch?.measureLog();
    const result = this.#noting(work);
    watch?.measureLog();
    return result;
  }

  #noting<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      if (!this.#hasMetDamage && isDamage(error)) {
        markDamaged(this.#file);
        this.#hasMetDamage = true;
        this.#changes.onChange();
      }
      throw error;
    }
  }

  #disconnect(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#changes.close();
    this.#database.close();
    this.#watch?.close();
  }
}
