export const MAX_LINES = 20;
/** A longer line is cut in the middle. */
const WHOLE_LINE_BYTES = 4096;
/** Older lines are forgotten past this. A line that is cut counts as WHOLE_LINE_BYTES. */
const TOTAL_BYTES = 2 * WHOLE_LINE_BYTES;
/** What is shown of each end of a line that is cut. */
const END_CHARACTERS = 1300;
/** What is kept of each end, which is enough for that many characters in UTF-8. */
const END_BYTES = 4 * END_CHARACTERS + 8;
/** A cut avoids a word of up to this length, since half a secret would not be recognised and masked. */
const WORD_CHARACTERS = 250;
const WORD_BREAK = /[\s"',;]/;

function withoutMiddle(line: string): string {
  return line.length > 2 * END_BYTES ? line.slice(0, END_BYTES) + line.slice(-END_BYTES) : line;
}

/** A slice would keep the whole of a large read alive. */
function copyOf(text: string): string {
  return Buffer.from(text, "latin1").toString("latin1");
}

/** The first END_CHARACTERS, less a word that goes on after them. */
function wholeWords(characters: readonly string[]): string[] {
  const start = characters.slice(0, END_CHARACTERS);
  const end = start.findLastIndex((character) => WORD_BREAK.test(character));
  return end >= END_CHARACTERS - WORD_CHARACTERS ? start.slice(0, end) : start;
}

function shown(line: string): string {
  const text = Buffer.from(line, "latin1").toString().replace(/\r$/, "");
  const characters = [...text];
  if (line.length <= WHOLE_LINE_BYTES || characters.length <= 2 * END_CHARACTERS) return text;
  return `${wholeWords(characters).join("")} … ${wholeWords(characters.reverse()).reverse().join("")}`;
}

/** The end of one run's output, in bounded memory. It takes latin1, one character for each byte. */
export class LastLines {
  #ended: string[] = [];
  #open = "";

  add(text: string): void {
    let start = text.length;
    for (let count = 0; count <= MAX_LINES && start !== -1; count++)
      start = start === 0 ? -1 : text.lastIndexOf("\n", start - 1);
    const pieces = (start === -1 ? this.#open + text : text.slice(start + 1)).split("\n").map(withoutMiddle);
    const lines = text.length > WHOLE_LINE_BYTES ? pieces.map(copyOf) : pieces;
    this.#open = lines.pop() ?? "";
    const all = [...this.#ended, ...lines].slice(-MAX_LINES);
    let bytes = Math.min(this.#open.length, WHOLE_LINE_BYTES);
    const forgotten = all.findLastIndex((line) => {
      bytes += Math.min(line.length, WHOLE_LINE_BYTES);
      return bytes > TOTAL_BYTES;
    });
    this.#ended = all.slice(forgotten + 1);
  }

  /** Whether the last line has no newline yet. */
  get isLineOpen(): boolean {
    return this.#open !== "";
  }

  /** What is kept, as latin1. */
  get text(): string {
    return [...this.#ended, this.#open].join("\n");
  }

  /** For people to read. A line with no newline yet is among them. */
  get lines(): string[] {
    return [...this.#ended, ...(this.isLineOpen ? [this.#open] : [])].slice(-MAX_LINES).map(shown);
  }
}
