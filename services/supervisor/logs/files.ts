// Names log files. "web.log" is rotated to "web+000001.log", then "web+000002.log", and so on: nothing
// is renamed twice, and the names sort in the order of their lines.
import { readdirSync } from "node:fs";
import { basename, dirname, extname, join } from "node:path";
import { attempt } from "../../../lib/errors.ts";

/** Each line in a file begins with an ISO 8601 time and a space. */
export const STAMP_LENGTH = "2000-01-01T00:00:00.000Z ".length;

export function stampOf(wallMs: number): string {
  return `${new Date(wallMs).toISOString()} `;
}

/** The time in a stored line's stamp. NaN for a line that another program put in the file. */
export function timeOf(line: string): number {
  return line[STAMP_LENGTH - 2] === "Z" ? Date.parse(line.slice(0, STAMP_LENGTH - 1)) : Number.NaN;
}

export function withSuffix(file: string, suffix: string): string {
  return join(dirname(file), basename(file, extname(file)) + suffix + extname(file));
}

export function rotatedName(file: string, sequence: number): string {
  return withSuffix(file, `+${String(sequence).padStart(6, "0")}`);
}

export function namesIn(folder: string): string[] {
  return attempt(() => readdirSync(folder)) ?? [];
}

/** The numbers of the file's rotated copies, oldest first. */
export function rotatedSequences(file: string, names: readonly string[] = namesIn(dirname(file))): number[] {
  const prefix = `${basename(file, extname(file))}+`;
  const candidates = names
    .filter((name) => name.startsWith(prefix))
    .map((name) => [name, Number.parseInt(name.slice(prefix.length), 10)] as const);
  return candidates
    .filter(([name, sequence]) => name === basename(rotatedName(file, sequence)))
    .map(([, sequence]) => sequence)
    .sort((a, b) => a - b);
}
