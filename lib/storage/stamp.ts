import { closeSync, constants, mkdirSync, openSync, readFileSync, writeSync } from "node:fs";
import { dirname, join } from "node:path";

const DIGITS = 16;

/**
 * A number that is kept outside a database, and tells how far that had come. It is never synced, so it can only lag
 * behind: a database that is behind its stamp has lost something.
 */
export class Stamp {
  readonly #file: string;

  constructor(stateDir: string, name: string) {
    this.#file = join(stateDir, "stamps", name);
  }

  /** Undefined if it was never written. One that is damaged reads as 0. */
  read(): number | undefined {
    try {
      const text = readFileSync(this.#file, "latin1");
      return new RegExp(`^\\d{${DIGITS}}`).test(text) ? Number(text.slice(0, DIGITS)) : 0;
    } catch {
      return undefined;
    }
  }

  /** Does nothing while the disk is full or the folder is gone. */
  write(value: number): void {
    try {
      const fd = openSync(this.#file, constants.O_WRONLY | constants.O_CREAT, 0o600);
      try {
        writeSync(fd, String(value).padStart(DIGITS, "0"), 0);
      } finally {
        closeSync(fd);
      }
    } catch {
      // A stamp is allowed to lag behind its database.
    }
  }

  /** As `write`, and makes its folder too. */
  create(value: number): void {
    try {
      mkdirSync(dirname(this.#file), { mode: 0o700 });
    } catch {
      // It exists, or `write` fails too.
    }
    this.write(value);
  }
}
