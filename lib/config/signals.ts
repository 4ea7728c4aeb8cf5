import { constants } from "node:os";

/** "SIGHUP" for "SIGHUP", "hup" or 1. Undefined if there is no such signal. */
export function signalName(value: string | number): string | undefined {
  const text = String(value).trim().toUpperCase();
  const name = text.startsWith("SIG") ? text : `SIG${text}`;
  return Object.entries(constants.signals).find(
    ([known, number]) => known === name || String(number) === text,
  )?.[0];
}
