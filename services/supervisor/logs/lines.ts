import type { Piece } from "./backlog.ts";

/** A line that grows past this is given out in parts. */
export const LINE_BYTES = 64 * 1024;
/** The first bytes of a character in UTF-8, at the end of latin1 text. */
const UNFINISHED_CHARACTER = /(?:[\xc2-\xdf]|[\xe0-\xef][\x80-\xbf]?|[\xf0-\xf4][\x80-\xbf]{0,2})$/;

export interface Line extends Piece {
  /** Whether the line goes on. `text` has no newline either way. */
  readonly partial: boolean;
}

/** Joins each child's pieces into lines, so that two children's lines never mix. */
export class Lines {
  /** By path, the part of an unfinished line that has not been given out. */
  readonly #open = new Map<string, Piece>();

  *of({ path, wallMs, text }: Piece): Generator<Line> {
    for (let start = 0; start < text.length; ) {
      const newline = text.indexOf("\n", start);
      const end = newline === -1 ? text.length : newline;
      const before = this.#open.get(path);
      const line = {
        path,
        wallMs: before?.wallMs ?? wallMs,
        text: (before?.text ?? "") + text.slice(start, end),
      };
      this.#open.delete(path);
      if (newline !== -1) yield { ...line, partial: false };
      else if (line.text.length >= LINE_BYTES) yield this.#giveOut(line);
      else this.#open.set(path, line);
      start = end + 1;
    }
  }

  /** Whether `unfinished` has something to give. */
  get hasUnfinished(): boolean {
    return [...this.#open.values()].some(({ text }) => wholeLength(text) > 0);
  }

  /** What has come so far of the lines that have no newline yet. The rest of each follows later. */
  unfinished(): Line[] {
    return [...this.#open.values()].map((line) => this.#giveOut(line)).filter(({ text }) => text !== "");
  }

  /** Ends the lines that have begun. */
  flush(): Line[] {
    const lines = [...this.#open.values()].map((piece) => ({ ...piece, partial: false }));
    this.#open.clear();
    return lines;
  }

  #giveOut(line: Piece): Line {
    const end = wholeLength(line.text);
    this.#open.set(line.path, { ...line, text: line.text.slice(end) });
    return { ...line, text: line.text.slice(0, end), partial: true };
  }
}

/** The length of the text without a character that is still to be completed. */
function wholeLength(text: string): number {
  return text.length - (UNFINISHED_CHARACTER.exec(text.slice(-3))?.[0].length ?? 0);
}
