import {
  closeSync,
  fstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../../../../lib/errors.ts";
import { allowedSize, type TerminalSize } from "../../../../lib/terminal/size.ts";

/** Once this much has been appended, a new snapshot takes its place. */
const APPENDED_CHARACTERS = 256 * 1024;

export interface SavedScreen {
  readonly size: TerminalSize;
  readonly output: string;
}

/** Undefined if the file is missing or damaged. */
export function readScreen(name: string): SavedScreen | undefined {
  const text = attempt(() => readFileSync(name, "utf8")) ?? "";
  const [header, columns, rows] = /^(\d{1,3})x(\d{1,3})\n/.exec(text) ?? [];
  if (header === undefined) return undefined;
  return {
    size: allowedSize({ columns: Number(columns), rows: Number(rows) }),
    output: text.slice(header.length),
  };
}

/**
 * Lets the next supervisor restore a screen. The file has the size, a snapshot, and all the output since. It has to
 * outlive a killed process and not a power cut, so it is never synced. No method throws.
 */
export class ScreenFile {
  readonly #name: string;
  readonly #take: () => SavedScreen;
  #fd: number | undefined;
  #appended = 0;

  constructor(name: string, take: () => SavedScreen) {
    this.#name = name;
    this.#take = take;
  }

  append(output: string): void {
    if (this.#fd === undefined) return;
    try {
      writeFileSync(this.#fd, output);
      this.#appended += output.length;
    } catch {
      this.remove();
    }
  }

  /** Call it when the screen shows all that was appended. */
  compactIfLong(): void {
    if (this.#appended > APPENDED_CHARACTERS) this.rewrite();
  }

  /** Writes the file again if it could not be written, or someone has removed it. */
  mend(): void {
    const fd = this.#fd;
    if (fd === undefined || !attempt(() => fstatSync(fd).nlink)) this.rewrite();
  }

  rewrite(): void {
    const { size, output } = this.#take();
    const draft = `${this.#name}.new`;
    this.#close();
    try {
      // The state folder itself is not made here, since its loss is noticed and mended elsewhere.
      attempt(() => mkdirSync(dirname(draft), { mode: 0o700 }));
      this.#fd = openSync(draft, "w", 0o600);
      writeFileSync(this.#fd, `${size.columns}x${size.rows}\n${output}`);
      renameSync(draft, this.#name);
    } catch {
      // An old screen would pass for the present one.
      this.remove();
    }
  }

  remove(): void {
    this.#close();
    for (const name of [this.#name, `${this.#name}.new`]) attempt(() => rmSync(name, { force: true }));
  }

  #close(): void {
    const fd = this.#fd;
    [this.#fd, this.#appended] = [undefined, 0];
    if (fd !== undefined) attempt(() => closeSync(fd));
  }
}
