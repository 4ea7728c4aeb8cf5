import type { Entry, JournalEvent, Violation } from "./checks/evidence.ts";
import { OWN_PATHS } from "./scenario.ts";

const SHOWN_VIOLATIONS = 10;
const SHOWN_LINES = 40;

function describe(entry: Entry): string {
  if (entry.kind === "edit") return `ledger   ${entry.path}: edited to version ${entry.version}`;
  if (entry.kind === "blackout") return "ledger   a blackout";
  if (!("run" in entry)) return `ledger   ${entry.path}: ${entry.kind} ${entry.task ?? ""}`.trimEnd();
  const what =
    "how" in entry && entry.how ? entry.how : entry.kind === "start" ? `start, pid ${entry.pid}` : "clash";
  return `ledger   ${entry.path} #${entry.run}: ${what}`;
}

/** The violations, and what last happened to the first one's group and to Heartwood itself. */
export function explain(
  violations: readonly Violation[],
  ledger: readonly Entry[],
  journal: readonly JournalEvent[],
): string {
  const group = violations[0]?.path?.split(/[/.]/)[0] ?? "";
  const matters = ({ path }: { path: string }): boolean =>
    path.startsWith(group) || path === "" || OWN_PATHS.includes(path);
  const lines = [
    ...ledger.filter(matters).map((entry) => ({ atMs: entry.atMs, text: describe(entry) })),
    ...journal
      .filter(matters)
      .map(({ atMs, path, run, message }) => ({ atMs, text: `journal  ${path} #${run}: ${message}` })),
  ]
    .sort((a, b) => a.atMs - b.atMs)
    .slice(-SHOWN_LINES)
    .map(({ atMs, text }) => `${new Date(atMs).toISOString().slice(11, 23)} ${text}`);
  const broken = violations
    .slice(0, SHOWN_VIOLATIONS)
    .map(({ promise, text }) => `BROKEN: ${promise}: ${text}`);
  return [...lines, "", ...broken].join("\n");
}
