import type { Logger } from "../../../lib/service/log.ts";
import { type Database, type Statement, transaction } from "../../../lib/storage/database.ts";
import { keyOf, type Trouble } from "../core/troubles.ts";

export interface LastSweep {
  readonly number: number;
  readonly wallMs: number;
}

/** A sweep that changes no trouble, and that nobody asks about, is stored only this often. */
const STORE_EVERY_MS = 60_000;

/** That the last sweep ran, and the troubles that it left open. On a full disk they are kept in memory. */
export class SweepRecord {
  last: LastSweep | undefined;
  troubles: ReadonlyMap<string, Trouble>;
  /** Changes whenever the troubles do. */
  text: string;
  readonly #database: Database;
  readonly #log: Logger;
  readonly #storeSweep: Statement;
  #storedText: string;
  #stored: LastSweep | undefined;
  #failing = false;

  constructor(database: Database, log: Logger) {
    this.#database = database;
    this.#log = log;
    this.#storeSweep = database.prepare("INSERT OR REPLACE INTO last_sweep VALUES (1, ?, ?)");
    this.last = database.prepare<LastSweep>("SELECT number, wall_ms AS wallMs FROM last_sweep").get();
    this.#stored = this.last;
    this.text = database.prepare<{ json: string }>("SELECT json FROM troubles").get()?.json ?? "[]";
    this.#storedText = this.text;
    this.troubles = new Map((JSON.parse(this.text) as Trouble[]).map((each) => [keyOf(each), each]));
  }

  add(wallMs: number, troubles: ReadonlyMap<string, Trouble>): void {
    this.last = { number: (this.last?.number ?? 0) + 1, wallMs };
    this.troubles = troubles;
    this.text = JSON.stringify([...troubles.values()]);
    const isRecent = this.#stored !== undefined && Math.abs(wallMs - this.#stored.wallMs) < STORE_EVERY_MS;
    if (this.text !== this.#storedText || !isRecent) this.store();
  }

  /** Call it before the last sweep's number is shown, so that the next collector shows no lower one. */
  store(): void {
    if (!this.last || this.last === this.#stored) return;
    const { number, wallMs } = this.last;
    try {
      if (this.text === this.#storedText) this.#storeSweep.run(number, wallMs);
      else {
        transaction(this.#database, () => {
          this.#storeSweep.run(number, wallMs);
          this.#database.prepare("INSERT OR REPLACE INTO troubles VALUES (1, ?)").run(this.text);
        });
      }
      [this.#stored, this.#storedText] = [this.last, this.text];
      this.#failing = false;
    } catch (error) {
      if (!this.#failing)
        this.#log.error({ err: error }, "the sweep cannot be stored, and is kept in memory");
      this.#failing = true;
    }
  }
}
