import { once } from "node:events";
import { create, type DescMessage, type MessageInitShape, toJsonString } from "@bufbuild/protobuf";
import { inert } from "../../lib/inert.ts";

export { inert };

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36 } as const;

export type Style = keyof typeof STYLES;

interface Stream {
  readonly isTTY?: boolean;
}

/** Whether this is a terminal whose cursor can be moved. */
export function canRedraw(stream: Stream, env = process.env): boolean {
  return stream.isTTY === true && env.TERM !== "dumb";
}

/** Never under NO_COLOR, else as FORCE_COLOR says, else on a terminal. An empty variable counts as unset. */
export function hasColour(stream: Stream, env = process.env): boolean {
  if (env.NO_COLOR) return false;
  return env.FORCE_COLOR ? !["0", "false"].includes(env.FORCE_COLOR) : canRedraw(stream, env);
}

/** A pipe, and a terminal that does not know its size, have no edge. */
export function terminalWidth(): number {
  return process.stdout.columns || Number.POSITIVE_INFINITY;
}

/** Colours text for stdout. */
export function paint(style: Style | undefined, text: string): string {
  return style && hasColour(process.stdout) ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
}

/** JSON may hold some control characters as they are. Their escapes mean the same to its reader. */
export function inertJson(json: string): string {
  return json.replace(
    /[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Waits for a slow reader. False if the reader has gone. */
export async function offer(data: string | Uint8Array): Promise<boolean> {
  try {
    if (!process.stdout.write(data)) await once(process.stdout, "drain");
    return true;
  } catch {
    return false;
  }
}

/** For output that is the command's whole work, which ends with its reader. */
export async function write(data: string | Uint8Array): Promise<void> {
  if (!(await offer(data))) process.exit();
}

/** The command goes on whether or not anyone reads this. */
export function print(line: string): void {
  process.stdout.write(`${line}\n`);
}

/** Protobuf JSON, with zeros and empty lists written out so that a script need not know the defaults. */
export function jsonOf<Schema extends DescMessage>(
  schema: Schema,
  message: MessageInitShape<Schema>,
  indent = 0,
): string {
  const options = { alwaysEmitImplicit: true, prettySpaces: indent };
  return inertJson(toJsonString(schema, create(schema, message), options));
}

export function printJson<Schema extends DescMessage>(
  schema: Schema,
  message: MessageInitShape<Schema>,
): void {
  print(jsonOf(schema, message, 2));
}

/** Calls `restore` however the process ends. */
export function restoreAtEnd(restore: () => void): void {
  process.on("exit", restore);
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
    process.once(signal, () => {
      restore();
      process.kill(process.pid, signal);
    });
}

/** A few lines of a child's output, set off from our own words. */
export function quoted(lines: readonly string[], indent = "  "): string[] {
  return lines.map((line) => `${indent}${paint("dim", "|")} ${inert(line)}`);
}
