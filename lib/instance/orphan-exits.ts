// When a supervisor dies, its children pass to the launcher, and only their parent is told how they end. On macOS and the
// BSDs the launcher watches them. It writes each exit to a file in the state folder, where the next supervisor looks it up.
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../errors.ts";
import type { Exit, ProcessId } from "../os/os.ts";

/** Enough for some 4,000 exits. */
const MAX_CHARACTERS = 200_000;

function read(stateDir: string): string {
  return attempt(() => readFileSync(join(stateDir, "exits"), "latin1")) ?? "";
}

function keyOf({ pid, startTime }: ProcessId): string {
  return `\n${pid} ${startTime} `;
}

export function recordOrphanExits(stateDir: string, exits: readonly (ProcessId & { exit: Exit })[]): void {
  const file = join(stateDir, "exits");
  const text = read(stateDir) + exits.map((each) => keyOf(each) + JSON.stringify(each.exit)).join("");
  try {
    writeFileSync(`${file}.new`, text.slice(-MAX_CHARACTERS), { mode: 0o600, encoding: "latin1" });
    renameSync(`${file}.new`, file);
  } catch {
    // On a full disk these exits stay unknown.
  }
}

export function orphanExitOf(stateDir: string, target: ProcessId): Exit {
  const [, rest = ""] = read(stateDir).split(keyOf(target));
  const json = /^\{"kind":("code","code":\d+|"signal","signal":"\w+")\}/.exec(rest)?.[0];
  return json ? (JSON.parse(json) as Exit) : { kind: "unknown" };
}
