import { closeSync, fstatSync, openSync, readSync, writeFileSync } from "node:fs";

/** A file of JSON lines, to which several processes append. Its order is the order in which things happened. */
export class RecordFile<Line> {
  readonly #file: string;
  #offset = 0;

  constructor(file: string) {
    this.#file = file;
    writeFileSync(file, "", { flag: "a" });
  }

  /** The whole lines that have been added since the last call. */
  readNew(): Line[] {
    const descriptor = openSync(this.#file, "r");
    const bytes = Buffer.alloc(fstatSync(descriptor).size - this.#offset);
    readSync(descriptor, bytes, 0, bytes.length, this.#offset);
    closeSync(descriptor);
    const end = bytes.lastIndexOf("\n") + 1;
    this.#offset += end;
    const lines = bytes.toString("utf8", 0, end).split("\n").slice(0, -1);
    return lines.map((line) => JSON.parse(line) as Line);
  }
}
