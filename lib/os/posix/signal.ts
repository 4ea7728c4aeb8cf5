import { constants } from "node:os";
import { codeOf } from "../../errors.ts";

/** A process that has gone is no error, and one that we may not signal stays in its family, where it is reported. */
export function sendSignal(pid: number, signal: string): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (codeOf(error) !== "ESRCH" && codeOf(error) !== "EPERM") throw error;
  }
}

export function refusesSignals(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/** Whether a set of signals, in hexadecimal as /proc and ps give it, has this one. */
export function hasSignal(set: string | undefined, signal: NodeJS.Signals): boolean {
  return ((Number.parseInt(set?.trim().slice(-8) ?? "", 16) >>> (constants.signals[signal] - 1)) & 1) === 1;
}
