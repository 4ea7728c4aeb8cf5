import type { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { abortAfterWallTime } from "../../../lib/async/wait.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { isWithin } from "../../../lib/tree-path.ts";
import { existingPath } from "../operations/paths.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { ROOT, TOP } from "../tree/model.ts";
import { isInScope } from "../tree/scope.ts";
import { eventOf, wallMsOf } from "./wire.ts";

interface EventDeps {
  readonly driver: Pick<TreeReader, "tree">;
  readonly journal: Journal;
}

/** A child that has left the tree still has its events. */
function scopeOf({ driver, journal }: EventDeps, given: string): string {
  if (given === TOP || given === ROOT) return given;
  return journal.pathsSince(0).some((path) => isWithin(path, given))
    ? given
    : existingPath(driver.tree, given);
}

export function eventsHandler(deps: EventDeps): Handlers<typeof SupervisorService>["watchEvents"] {
  return async function* ({ afterRevision, since, until, noFollow, path }, { signal }) {
    const scope = scopeOf(deps, path);
    const untilWallMs = wallMsOf(until);
    const request = {
      afterRevision: afterRevision === undefined ? null : Number(afterRevision),
      sinceWallMs: wallMsOf(since),
      follow: !noFollow && (untilWallMs === null || untilWallMs >= Date.now()),
    };
    const watching = request.follow ? abortAfterWallTime(signal, untilWallMs) : signal;
    for await (const entries of deps.journal.watch(request, watching)) {
      const events = entries
        .filter((entry) => isInScope(entry.path, scope) && entry.wallMs <= (untilWallMs ?? entry.wallMs))
        .map((entry) => eventOf(deps.driver.tree, entry));
      if (events.length > 0) yield { events };
    }
  };
}
