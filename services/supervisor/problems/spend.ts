import type { Finding } from "../spend/core/findings.ts";
import type { Change } from "../spend/ledger.ts";
import { byPerson, byRecovery, type Resolution } from "./core/troubles.ts";
import type { Troubles } from "./troubles.ts";

const KINDS = ["spend_limit", "spend_warning"] as const;
const HAS_ROOM: Resolution = byRecovery("its window has room again");
const RESOLUTIONS: Readonly<Record<Change, Resolution>> = {
  report: HAS_ROOM,
  time: HAS_ROOM,
  config: byPerson("its limit was changed"),
  reset: byPerson("its spending was cleared"),
};

/** Keeps a trouble open for each limit that is reached or near, and for no other. */
export function followSpending(troubles: Troubles, findings: readonly Finding[], by: Change): void {
  for (const kind of KINDS) {
    const open = findings.filter((finding) => finding.kind === kind);
    for (const path of [...troubles.histories.keys()])
      if (!open.some((finding) => finding.path === path)) troubles.resolve(path, kind, RESOLUTIONS[by]);
    for (const { path, text, meters } of open) troubles.keepOpen(path, kind, text, [], meters.join(" "));
  }
}
