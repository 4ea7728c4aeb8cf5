// Decides what of a terminal goes to the log. A line that is written once is logged as it ends. Where the program goes
// back and draws over its lines, a line is logged when it scrolls off the screen or has stayed the same for a while.
import type { IBuffer } from "@xterm/headless";
import { keepNewest } from "../../../../lib/bounded.ts";
import type { Emulator, ScreenListener } from "./emulator.ts";
import { FullScreenLog } from "./full-screen.ts";
import { isContinuation, textAt } from "./rows.ts";

/** For this long after it has drawn over a line, a program's new lines may be part of the same drawing. */
const DRAWING_MS = 1000;
/** How long a redrawn row must stay the same. It is longer for each time that the row has been logged before. */
const SETTLE_MS = [1000, 4000, 16_000, 64_000] as const;
const MOST_REMEMBERED = { logged: 4000, overwritten: 200 } as const;
/** Only so much of a line is remembered. */
const KEY_CHARACTERS = 200;

interface Row {
  /** Its text when it was last logged. */
  logged?: string;
  /** Whether a line feed has left it. */
  hasEnded?: boolean;
  /** Whether it was logged as it ended, which was after all the rows above it. */
  isPlain?: boolean;
  /** Its text at the last look, and since when it has had that. */
  seen?: { readonly text: string; readonly sinceMs: number };
  timesSettled?: number;
}

/** The rows that one line takes up. */
interface Line {
  readonly first: number;
  readonly texts: readonly string[];
}

function keyOf(text: string): string {
  return text.length > KEY_CHARACTERS
    ? Buffer.from(text.slice(0, KEY_CHARACTERS)).toString() + text.length
    : text;
}

export class Transcript implements ScreenListener {
  readonly #emulator: Emulator;
  readonly #nowMs: () => number;
  readonly #recent = new Map<string, true>();
  /** Logged lines that were then drawn over. One that appears again has only moved. */
  readonly #overwritten = new Map<string, true>();
  readonly #fullScreen = new FullScreenLog();
  #rows: Row[] = [];
  #output = "";
  /** Whether the log has the beginning of the first row's line, which is taller than the screen. */
  #isLineOpen = false;
  #drewOverAtMs = Number.NEGATIVE_INFINITY;
  #clearedAtMs = Number.NEGATIVE_INFINITY;

  constructor(emulator: Emulator, nowMs: () => number) {
    this.#emulator = emulator;
    this.#nowMs = nowMs;
    emulator.listener = this;
  }

  /** What is to be logged, since the last call. */
  take(): string {
    const output = this.#output;
    this.#output = "";
    return output;
  }

  onLineFeed(cursorRow: number): void {
    if (cursorRow === 0) return;
    const [row, nowMs] = [this.#row(cursorRow - 1), this.#nowMs()];
    if (row.hasEnded) this.#drewOverAtMs = nowMs;
    const line = this.#lineAt(this.#firstRowOf(cursorRow - 1), cursorRow - 1);
    for (let at = line.first; at < cursorRow; at++) this.#row(at).hasEnded = true;
    if (nowMs - this.#drewOverAtMs < DRAWING_MS) {
      // Some programs clear the terminal and write all their earlier output again.
      const isRepeat =
        nowMs - this.#clearedAtMs < DRAWING_MS && this.#recent.has(keyOf(line.texts.join("").trimEnd()));
      if (isRepeat) this.#markLogged(line);
      return;
    }
    if (line.first > 0 && !this.#row(line.first - 1).isPlain) this.#logRedrawnAbove(line.first);
    if (!this.#isLogged(line)) this.#log(line);
    row.isPlain = true;
  }

  onScroll(top: number, bottom: number): void {
    const buffer = this.#buffer;
    this.#row(bottom);
    const [gone = {}] = this.#rows.splice(top, 1);
    this.#rows.splice(bottom, 0, {});
    const text = top === 0 ? textAt(buffer, -1) : undefined;
    if (text === undefined || text === gone.logged) return;
    this.#noteOverwritten(gone.logged);
    const rest = isContinuation(buffer, 0) ? this.#lineAt(0).texts : [];
    if (rest.length > bottom) {
      this.#output += text;
      this.#isLineOpen = true;
    } else {
      const line = { first: -1, texts: [text, ...rest] };
      if (gone.hasEnded) this.#logRedrawn(line);
      else if (rest.length > 0 || text.trim() !== "") this.#log(line);
    }
  }

  onClear(): void {
    this.#clearedAtMs = this.#nowMs();
  }

  /** What a person's input brings about is worth logging soon, however often its rows have been logged. */
  onEnter(): void {
    for (const row of this.#rows) row.timesSettled = 0;
  }

  /** Logs the redrawn lines that have stayed the same for long enough. Returns whether any are still waiting. */
  settle(): boolean {
    const nowMs = this.#nowMs();
    const typedAt = this.#firstRowOf(this.#buffer.cursorY);
    const waiting = this.#unlogged().filter(({ first }) => first !== typedAt);
    const ages = waiting.map(({ first, texts }) => {
      const [row, text] = [this.#row(first), texts.join("")];
      if (row.seen?.text !== text) row.seen = { text, sinceMs: nowMs };
      return nowMs - row.seen.sinceMs;
    });
    const timesOf = ({ first }: Line): number => this.#row(first).timesSettled ?? 0;
    // Once the output has reached a new row, what is above that row goes first, so that the log keeps its order.
    const newest = waiting.findLastIndex(
      (line, at) => timesOf(line) === 0 && (ages[at] ?? 0) >= SETTLE_MS[0],
    );
    const settled = waiting.filter(
      (line, at) => (ages[at] ?? 0) >= (SETTLE_MS[at <= newest ? 0 : timesOf(line)] ?? 0),
    );
    for (const line of settled) {
      this.#row(line.first).timesSettled = Math.min(timesOf(line) + 1, SETTLE_MS.length - 1);
      this.#logRedrawn(line);
    }
    for (const [at, row] of this.#rows.entries())
      if (!waiting.some(({ first }) => first === at)) row.seen = undefined;
    for (const text of this.#fullScreen.look(this.#fullScreenLines(), nowMs)) this.#output += `${text}\n`;
    return settled.length < waiting.length || this.#fullScreen.isWaiting;
  }

  /** Lines move to other rows in a resize, so those that are waiting are logged first. */
  around(resize: () => void): void {
    this.#logRedrawnAbove(this.#firstRowOf(this.#buffer.cursorY));
    resize();
    this.#rows = [];
    const typedAt = this.#firstRowOf(this.#buffer.cursorY);
    for (const line of this.#lines()) if (line.first !== typedAt) this.#markLogged(line);
    for (let at = 0; at < typedAt; at++) this.#row(at).hasEnded = true;
    this.#fullScreen.markLogged(this.#fullScreenLines());
    this.onClear();
  }

  /** What the terminal shows and the log lacks. That includes all of a full-screen program's screen. */
  get rest(): string[] {
    const lines = [...this.#unlogged().map(({ texts }) => texts.join("")), ...this.#fullScreenLines()];
    return lines.map((line) => line.trimEnd()).filter(Boolean);
  }

  get #buffer(): IBuffer {
    return this.#emulator.xterm.buffer.normal;
  }

  /** Rows that break in a word are joined, so that a secret is whole in the log and can be masked there. */
  #fullScreenLines(): string[] {
    const { screen, size } = this.#emulator;
    if (screen.type !== "alternate") return [];
    const lines = [""];
    for (let row = 0; row < size.rows; row++) {
      const text = textAt(screen, row);
      lines[lines.length - 1] += text;
      const isInWord =
        text.length >= size.columns &&
        /[\w+/=.-]{2}/.test(text.slice(-1) + textAt(screen, row + 1).charAt(0));
      if (!isInWord && !isContinuation(screen, row + 1)) lines.push("");
    }
    return lines.map((line) => line.trimEnd());
  }

  #row(at: number): Row {
    while (this.#rows.length <= at) this.#rows.push({});
    return this.#rows[at] as Row;
  }

  #firstRowOf(row: number): number {
    const buffer = this.#buffer;
    let first = row;
    while (first > 0 && isContinuation(buffer, first)) first--;
    return first;
  }

  #lineAt(first: number, last = this.#emulator.xterm.rows - 1): Line {
    const buffer = this.#buffer;
    const texts = [textAt(buffer, first)];
    for (let row = first + 1; row <= last && isContinuation(buffer, row); row++)
      texts.push(textAt(buffer, row));
    return { first, texts };
  }

  #lines(): Line[] {
    const lines: Line[] = [];
    for (let row = 0; row < this.#emulator.xterm.rows; row += lines.at(-1)?.texts.length ?? 1)
      lines.push(this.#lineAt(row));
    return lines;
  }

  #isLogged({ first, texts }: Line): boolean {
    return texts.every((text, at) => this.#row(first + at).logged === text);
  }

  /** The lines with text that the log lacks. */
  #unlogged(): Line[] {
    const changed = this.#lines().filter((line) => !this.#isLogged(line));
    for (const { first, texts } of changed)
      for (const at of texts.keys()) this.#noteOverwritten(this.#row(first + at).logged);
    return changed.filter(({ texts }) => texts.some((text) => text.trim() !== ""));
  }

  #noteOverwritten(logged: string | undefined): void {
    if (!logged) return;
    this.#overwritten.set(logged, true);
    keepNewest(this.#overwritten, MOST_REMEMBERED.overwritten);
  }

  #logRedrawnAbove(row: number): void {
    for (const line of this.#unlogged()) if (line.first < row) this.#logRedrawn(line);
  }

  #logRedrawn(line: Line): void {
    const isOld = line.texts.every((text) => text.trim() === "" || this.#overwritten.has(text));
    if (isOld && !this.#isLineOpen) this.#markLogged(line);
    else this.#log(line);
  }

  #log(line: Line): void {
    const text = line.texts.join("").trimEnd();
    this.#output += `${text}\n`;
    this.#isLineOpen = false;
    this.#markLogged(line);
    this.#recent.set(keyOf(text), true);
    // Trimming a map one key at a time is slow, since each pass steps over the keys that were deleted before.
    if (this.#recent.size > 1.5 * MOST_REMEMBERED.logged) keepNewest(this.#recent, MOST_REMEMBERED.logged);
  }

  #markLogged({ first, texts }: Line): void {
    for (const [at, text] of texts.entries()) {
      if (first + at < 0) continue;
      const row = this.#row(first + at);
      if (row.logged !== text) this.#noteOverwritten(row.logged);
      row.logged = text;
    }
  }
}
