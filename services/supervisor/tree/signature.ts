// What tells one cause of a child's failure from another.
import type { Exit } from "./model.ts";

const ERROR_WORDS = /error|exception|fatal|panic/i;

/**
 * `how` is the kind of failure. A program that exits by itself usually says why at the end of its output, so that
 * line is part of the signature, without its numbers. The output of a program that was killed is ignored.
 */
export function signatureOf(
  how: string,
  exit: Exit | null | undefined,
  lastLines: readonly string[],
): string {
  if (exit?.kind !== "code") return how;
  const line =
    lastLines.findLast((each) => ERROR_WORDS.test(each)) ?? lastLines.findLast((each) => each.trim() !== "");
  return `${how} ${exit.code} ${(line ?? "").replace(/\d+/g, "")}`;
}
