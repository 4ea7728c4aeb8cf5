import { constants } from "node:os";
import type { Exit } from "../os.ts";

/** Maps each signal's number to its name, or to the first if it has two. */
const SIGNAL_NAMES = new Map(
  Object.entries(constants.signals)
    .map(([name, number]) => [number, name] as const)
    .reverse(),
);

/** Reads a status as `wait` gives it, which is laid out the same on Linux, macOS and the BSDs. */
export function exitOf(waitStatus: number): Exit {
  const number = waitStatus & 0x7f;
  if (number === 0) return { kind: "code", code: (waitStatus >> 8) & 0xff };
  return { kind: "signal", signal: SIGNAL_NAMES.get(number) ?? `SIG${number}` };
}
