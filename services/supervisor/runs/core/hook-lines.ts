// A hook's output goes to its child's log, with the hook's name before each line. Text is latin1.

/** A line with no newline yet is held back until it is this long. */
const LONGEST_HELD = 16 * 1024;
const LABELLED = /^\[(check|before_start|after_stop)\] [^\n]*\n?/gm;

/** Labels the whole lines of the text, and returns the rest, which is to go before the next text. */
export function labelLines(hook: string, text: string): { lines: string; rest: string } {
  const lines = text.split("\n");
  let rest = lines.pop() ?? "";
  if (rest.length >= LONGEST_HELD) {
    lines.push(rest);
    rest = "";
  }
  return { lines: lines.map((line) => `[${hook}] ${line}\n`).join(""), rest };
}

/** What the child itself wrote, of a part of its log. */
export function withoutHookLines(text: string): string {
  return text.replace(LABELLED, "");
}
