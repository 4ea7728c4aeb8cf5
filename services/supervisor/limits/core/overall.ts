// Which family pays when all of them together are over a cap.

import type { Caps } from "../../../../lib/os/confinement.ts";
import type { Breach } from "../../state/core/entry.ts";

const CAPPED = ["memory", "processes"] as const;

/** What each run uses, by run. */
export type Uses = ReadonlyMap<number, Caps>;

export function totalOf(uses: Uses, resource: (typeof CAPPED)[number]): number {
  return [...uses.values()].reduce((sum, used) => sum + (used[resource] ?? 0), 0);
}

export class OverallJudge {
  /** Whether a cap was exceeded in one sample only, so that the next sample should come soon to confirm it. */
  isSuspicious = false;
  /** What each run used when the totals were last within the caps. */
  #before: Uses = new Map();

  /**
   * For memory the largest family pays, as with the kernel. For processes it is the one that has grown
   * most, since a large and steady family is not the one that is forking away.
   */
  observe(uses: Uses, caps: Caps): { run: number; breach: Breach } | undefined {
    const resource = CAPPED.find((each) => totalOf(uses, each) > (caps[each] ?? Number.POSITIVE_INFINITY));
    const confirmed = this.isSuspicious;
    this.isSuspicious = resource !== undefined && !confirmed;
    if (resource === undefined) this.#before = uses;
    if (resource === undefined || !confirmed) return undefined;
    const [culprit] = [...uses]
      .map(([run, used]) => {
        const size = used[resource] ?? 0;
        const growth = resource === "memory" ? 0 : size - (this.#before.get(run)?.processes ?? 1);
        return { run, size, growth };
      })
      .sort((a, b) => b.growth - a.growth || b.size - a.size || b.run - a.run);
    const [limit, measured] = [caps[resource] ?? 0, totalOf(uses, resource)];
    return (
      culprit && {
        run: culprit.run,
        breach: { resource, scope: "overall", limit, measured, response: "kill" },
      }
    );
  }
}
