import { isMap, suggestion } from "../../lib/config/values.ts";
import { namesIn, type Variables, withValues } from "./references.ts";

export type Note = (text: string) => void;

export function scalarText(value: unknown): string | undefined {
  return ["string", "number", "boolean"].includes(typeof value) ? String(value) : undefined;
}

/**
 * One entry of a source. It remembers which keys were read, so that `finish` can name all the others. Each
 * reader takes a key and its aliases, and notes a value that it cannot use. No note quotes a value.
 */
export class Settings {
  readonly note: Note;
  readonly #variables: Variables;
  readonly #entries: readonly { key: string; written: string; value: unknown }[];
  readonly #asked = new Set<string>();
  readonly #sections: Settings[] = [];

  /** `keyOf` gives the one spelling of a key that the source lets be written in several ways. */
  constructor(
    values: object,
    note: Note,
    variables: Variables,
    keyOf = (written: string): string => written,
  ) {
    this.note = note;
    this.#variables = variables;
    this.#entries = Object.entries(values)
      .filter(([, value]) => value !== undefined && value !== null)
      .map(([written, value]) => ({ key: keyOf(written), written, value }));
  }

  keys(): string[] {
    return this.#entries.map(({ key }) => key);
  }

  /** Reads a value in any form. `wanted` follows "is not". */
  read<T>(keys: readonly string[], wanted: string, parse: (value: unknown) => T | undefined): T | undefined {
    for (const key of keys) this.#asked.add(key);
    const [first, ...others] = keys.flatMap((key) => this.#entries.filter((entry) => entry.key === key));
    if (!first) return undefined;
    for (const { written } of others)
      this.note(`${written} is left out, since ${first.written} is also given`);
    const value = parse(first.value);
    if (value === undefined) this.note(`${first.written} is left out, since it is not ${wanted}`);
    return value;
  }

  /** Reads a single value for a key of ours that cannot hold a ${VAR}. */
  scalar<T>(keys: readonly string[], wanted: string, parse: (text: string) => T | undefined): T | undefined {
    return this.read(keys, wanted, (value) => {
      const text = scalarText(value);
      return text === undefined ? undefined : parse(this.fixed(keys[0] ?? "", text).trim());
    });
  }

  /** The text with its references filled in. */
  fixed(key: string, text: string): string {
    for (const name of namesIn(text))
      this.note(`${key} cannot stay a reference to ${name}, so it is written as it comes out now`);
    return withValues(text, this.#variables);
  }

  /** Text with its references kept. */
  template(...keys: string[]): string | undefined {
    return this.read(keys, "text", scalarText) || undefined;
  }

  text(...keys: string[]): string | undefined {
    return this.scalar(keys, "text", (text) => text) || undefined;
  }

  number(...keys: string[]): number | undefined {
    return this.scalar(keys, "a number", (text) =>
      /^[+-]?\d+(\.\d+)?$/.test(text) ? Number(text) : undefined,
    );
  }

  flag(...keys: string[]): boolean | undefined {
    return this.scalar(keys, "true or false", parseFlag);
  }

  /** A list, or one item alone. */
  list(...keys: string[]): string[] | undefined {
    return this.read(keys, "a list of words", (value) => {
      const items = [value].flat().map(scalarText);
      return items.every((item) => item !== undefined) ? items : undefined;
    });
  }

  map(...keys: string[]): Record<string, unknown> | undefined {
    return this.read(keys, "a map", (value) => (isMap(value) ? value : undefined));
  }

  /** A map within, which is finished with this one. */
  section(key: string): Settings {
    const inner = new Settings(this.map(key) ?? {}, (text) => this.note(`${key}.${text}`), this.#variables);
    this.#sections.push(inner);
    return inner;
  }

  /** Names the keys, given as one string, that have no counterpart, with the reason. */
  unsupported(keys: string, why: string): void {
    const known = keys.split(" ");
    for (const key of known) this.#asked.add(key);
    const given = this.#entries.filter(({ key }) => known.includes(key)).map(({ written }) => written);
    if (given.length > 0)
      this.note(`${given.join(", ")} ${given.length > 1 ? "are" : "is"} left out: ${why}`);
  }

  /** Names each key that nothing has asked for. */
  finish(tool: string): void {
    for (const { key, written } of this.#entries) {
      if (this.#asked.has(key)) continue;
      const hint = key.length > 100 ? "" : suggestion(key, [...this.#asked]);
      this.note(`${written} is left out: it is not known as a setting of ${tool}${hint}`);
    }
    for (const inner of this.#sections) inner.finish(tool);
  }
}

export function parseFlag(text: string): boolean | undefined {
  if (/^(true|yes|on|1)$/i.test(text)) return true;
  return /^(false|no|off|0)$/i.test(text) ? false : undefined;
}
