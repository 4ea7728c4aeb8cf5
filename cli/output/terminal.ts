import { once } from "node:events";
import { create, type DescMessage, type MessageInitShape, toJsonString } from "@bufbuild/protobuf";

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36 } as const;

export type Style = keyof typeof STYLES;

/** Colours text for stdout, but only on a terminal and never under NO_COLOR. */
export function paint(style: Style | undefined, text: string): string {
  const wanted = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";
  return wanted && style ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
}

/** Spells out control characters, so that text from a child cannot drive the terminal. */
export function inert(text: string): string {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (character) => {
    if (character === "\t") return character;
    const code = character.charCodeAt(0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code}`;
  });
}

/** Writes to stdout, and waits for a slow reader. */
export async function write(data: string | Uint8Array): Promise<void> {
  if (!process.stdout.write(data)) await once(process.stdout, "drain");
}

export function print(line: string): void {
  process.stdout.write(`${line}\n`);
}

/** Protobuf JSON, with zeros and empty lists written out so that a script need not know the defaults. */
export function jsonOf<Schema extends DescMessage>(
  schema: Schema,
  message: MessageInitShape<Schema>,
  indent = 0,
): string {
  return toJsonString(schema, create(schema, message), { alwaysEmitImplicit: true, prettySpaces: indent });
}

export function printJson<Schema extends DescMessage>(
  schema: Schema,
  message: MessageInitShape<Schema>,
): void {
  print(jsonOf(schema, message, 2));
}
