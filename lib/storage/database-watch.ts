import { closeSync, fstatSync, openSync, statSync } from "node:fs";
import { WAL_LIMIT_BYTES } from "./database.ts";
import { headerAt, isDatabaseHeader, isWalHeader } from "./headers.ts";

/** `removed` leaves the open database whole, though no later process could find it. */
export type Damage = "removed" | "replaced" | "damaged";

class Watched {
  readonly #path: string;
  readonly #fd: number;
  readonly #floorBytes: number;
  #bytes = 0;
  #wasCut = false;

  /** It may shrink to `floorBytes`, and no further. */
  constructor(path: string, floorBytes: number) {
    this.#path = path;
    this.#fd = openSync(path, "r");
    this.#floorBytes = floorBytes;
  }

  measure(): void {
    const { size } = fstatSync(this.#fd);
    this.#wasCut ||= size < Math.min(this.#bytes, this.#floorBytes);
    this.#bytes = size;
  }

  damage(isHeader: (header: Buffer) => boolean): Damage | undefined {
    this.measure();
    if (this.#wasCut || (this.#bytes > 0 && !isHeader(headerAt(this.#fd)))) return "damaged";
    const ours = fstatSync(this.#fd, { bigint: true });
    const there = statSync(this.#path, { bigint: true, throwIfNoEntry: false });
    if (!there) return "removed";
    return there.ino === ours.ino && there.dev === ours.dev ? undefined : "replaced";
  }

  close(): void {
    closeSync(this.#fd);
  }
}

/** Notices what is done to an open database's files from outside. */
export class DatabaseWatch {
  readonly #main: Watched;
  readonly #log: Watched;

  constructor(file: string) {
    this.#main = new Watched(file, Number.POSITIVE_INFINITY);
    this.#log = new Watched(`${file}-wal`, WAL_LIMIT_BYTES);
    this.damage();
  }

  /** Call it before and after each transaction, since a write makes a log that was cut as long as it was. */
  measureLog(): void {
    this.#log.measure();
  }

  damage(): Damage | undefined {
    const found = [this.#main.damage(isDatabaseHeader), this.#log.damage(isWalHeader)];
    return (["damaged", "replaced", "removed"] as const).find((damage) => found.includes(damage));
  }

  /** Call it after the database is closed, since it drops this process's locks. */
  close(): void {
    this.#main.close();
    this.#log.close();
  }
}
