import { matchesAny } from "./match.ts";

/** What is kept of each end of a line that has no newline yet. */
const END_BYTES = 32 * 1024;
/** What is tried of each end of a long line, once the pattern has been too slow on a whole one. */
const SHORT_END_CHARACTERS = 500;
/** A leading `.*` is removed: it never changes whether a line matches, and it makes the search quadratic. */
const LEADING_WILDCARD = /^\.\*\??/;

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: they describe what drives a terminal
/** A carriage return, or the escape sequence that does the same. */
const RETURN = /\r|\x1b\[[01]?G/;
/** ECMA-48's control sequences, command strings and other escapes; then single controls and the byte-order mark. */
const INVISIBLE =
  /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\0-\x08\x0b-\x1f\ufeff]/g;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: as above

/** The line as it was written, and each text that a terminal would have shown of it. */
function variantsOf(line: string): string[] {
  const written = Buffer.from(line, "latin1").toString().replace(/\r$/, "");
  const seen = written.split(RETURN).map((part) => part.replace(INVISIBLE, ""));
  return [...new Set([written, ...seen, ...seen.map((part) => part.trimEnd())])].filter(Boolean);
}

function endsOf(text: string, length: number): string {
  return text.length > 2 * length ? text.slice(0, length) + text.slice(-length) : text;
}

/** Looks for a `ready.log` pattern in a run's output. An unfinished line is tried too, since a prompt has no newline. */
export class LogPattern {
  state: "looking" | "found" | "too_slow" = "looking";
  readonly #pattern: RegExp;
  /** By source, since stdout and stderr may each be in the middle of a line. */
  readonly #unfinished = new Map<string, string>();
  #cutsLongLines = false;

  constructor(pattern: string) {
    this.#pattern = new RegExp(pattern.replace(LEADING_WILDCARD, ""));
  }

  /** `text` is latin1. */
  read(text: string, source: string): void {
    if (this.state !== "looking") return;
    const lines = ((this.#unfinished.get(source) ?? "") + text).split("\n");
    this.#unfinished.set(source, endsOf(lines.at(-1) ?? "", END_BYTES));
    const variants = lines.flatMap(variantsOf);
    let found = this.#matches(variants);
    if (found === undefined && !this.#cutsLongLines) {
      this.#cutsLongLines = true;
      found = this.#matches(variants);
    }
    if (found !== false) this.state = found ? "found" : "too_slow";
  }

  #matches(variants: readonly string[]): boolean | undefined {
    const tried = this.#cutsLongLines ? variants.map((text) => endsOf(text, SHORT_END_CHARACTERS)) : variants;
    return matchesAny(this.#pattern, tried);
  }
}
