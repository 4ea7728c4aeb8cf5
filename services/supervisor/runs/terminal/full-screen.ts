// Decides what of the alternate screen goes to the log. Nothing scrolls off that screen, so it is sampled.
import { keepNewest } from "../../../../lib/bounded.ts";

const SETTLE_MS = 1000;
/** The log takes this many lines at once, and after that one in each period. */
const BUDGET = { lines: 200, periodMs: 5000 } as const;
const MOST_REMEMBERED = 1000;

/** A row's letters alone, which stay the same while a spinner turns or a counter runs. */
function lettersOf(text: string): string {
  return text.replace(/\P{L}+/gu, "");
}

export class FullScreenLog {
  /** The texts that have been logged, or are only a new reading of one that has. The last to be seen come last. */
  readonly #known = new Map<string, true>();
  #waitingSinceMs = new Map<string, number>();
  #rows: readonly string[] = [];
  #budget: number = BUDGET.lines;
  #lookedAtMs: number | undefined;

  get isWaiting(): boolean {
    return this.#waitingSinceMs.size > 0;
  }

  /** Takes the screen's rows, and returns those that are new and have been somewhere on it for a while. */
  look(rows: readonly string[], nowMs: number): string[] {
    const earnedLines = (nowMs - (this.#lookedAtMs ?? nowMs)) / BUDGET.periodMs;
    this.#budget = Math.min(this.#budget + earnedLines, BUDGET.lines);
    const waiting = new Map<string, number>();
    const settled: string[] = [];
    for (const [at, text] of rows.entries()) {
      if (!/[\p{L}\p{N}]/u.test(text)) continue;
      const before = this.#rows[at] ?? "";
      // If the row's earlier text is still on the screen, it has moved, and this is another line.
      const isReading =
        this.#known.has(before) && lettersOf(before) === lettersOf(text) && !rows.includes(before);
      const sinceMs = this.#waitingSinceMs.get(text) ?? nowMs;
      if (this.#known.has(text) || isReading) this.#remember(text);
      else if (nowMs - sinceMs < SETTLE_MS || this.#budget < 1) waiting.set(text, sinceMs);
      else {
        this.#budget -= 1;
        this.#remember(text);
        settled.push(text);
      }
    }
    [this.#waitingSinceMs, this.#rows, this.#lookedAtMs] = [waiting, rows, nowMs];
    return settled;
  }

  markLogged(rows: readonly string[]): void {
    for (const text of rows) this.#remember(text);
  }

  #remember(text: string): void {
    this.#known.delete(text);
    this.#known.set(text, true);
    keepNewest(this.#known, MOST_REMEMBERED);
  }
}
