import { closeSync, constants, mkdirSync, openSync, readFileSync, writeSync } from "node:fs";
import { dirname, join } from "node:path";
import { attempt } from "../errors.ts";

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
    const text = attempt(() => readFileSync(this.#file, "latin1"));
    if (text === undefined) return undefined;
    return new RegExp(`^\\d{${DIGITS}}`).test(text) ? Number(text.slice(0, DIGITS)) : 0;
  }

  /** Does nothing while the disk is full or the folder is gone: a stamp may lag behind its database. */
  write(value: number): void {
    const fd = attempt(() => openSync(this.#file, constants.O_WRONLY | constants.O_CREAT, 0o600));
    if (fd === undefined) return;
    attempt(() => writeSync(fd, String(value).padStart(DIGITS, "0"), 0));
    attempt(() => closeSync(fd));
  }

  /** As `write`, and makes its folder too. */
  create(value: number): void {
    // If this fails, the folder exists or `write` fails too.
    attempt(() => mkdirSync(dirname(this.#file), { mode: 0o700 }));
    this.write(value);
  }
}
