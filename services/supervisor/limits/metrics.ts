import { type Caps, RESOURCES, type Resource } from "../../../lib/os/confinement.ts";
import type { Metrics } from "../../../lib/service/metrics.ts";
import type { Breach } from "../state/core/entry.ts";

const UNITS = "Bytes for memory, percent of one core for cpu, else a count.";

/** A running family, or all of them together, whose path is empty. */
export interface LimitUsage {
  readonly path: string;
  readonly caps: Caps;
  readonly used: Caps;
}

export class LimitMetrics {
  readonly #exists: (path: string) => boolean;
  readonly #breaches = new Map<string, Map<Resource, { count: number; measured: number }>>();

  /** A path that no longer `exists` loses its series. */
  constructor(metrics: Metrics, usages: () => LimitUsage[], exists: (path: string) => boolean) {
    this.#exists = exists;
    const labelNames = ["path", "resource"];
    const limits = () =>
      usages().flatMap((usage) =>
        RESOURCES.filter((resource) => usage.caps[resource] !== undefined).map((resource) => ({
          labels: { path: usage.path, resource },
          caps: usage.caps[resource] ?? 0,
          used: usage.used[resource] ?? 0,
        })),
      );
    const breaches = () => {
      this.#prune();
      return [...this.#breaches].flatMap(([path, byResource]) =>
        [...byResource].map(([resource, tally]) => ({ labels: { path, resource }, ...tally })),
      );
    };
    metrics.gauges("heartwood_limit_allowed", `Each limit of each running family. ${UNITS}`, labelNames, () =>
      limits().map(({ labels, caps }) => [labels, caps]),
    );
    metrics.gauges("heartwood_limit_used", `What the family uses of that limit. ${UNITS}`, labelNames, () =>
      limits().map(({ labels, used }) => [labels, used]),
    );
    metrics.gauges(
      "heartwood_limit_breach_measured",
      `What was measured at the last breach. ${UNITS}`,
      labelNames,
      () => breaches().map(({ labels, measured }) => [labels, measured]),
    );
    metrics.totals(
      "heartwood_limit_breaches_total",
      "Breaches of a limit, whatever was done about them.",
      labelNames,
      () => [
        // A series that first appears at 1 shows no increase.
        ...limits().flatMap(({ labels }) => (labels.path === "" ? [] : [[labels, 0] as const])),
        ...breaches().map(({ labels, count }) => [labels, count] as const),
      ],
    );
  }

  count(path: string, { resource, measured }: Breach): void {
    this.#prune();
    const byResource = this.#breaches.get(path) ?? new Map();
    byResource.set(resource, { count: (byResource.get(resource)?.count ?? 0) + 1, measured });
    this.#breaches.set(path, byResource);
  }

  #prune(): void {
    for (const path of this.#breaches.keys()) if (!this.#exists(path)) this.#breaches.delete(path);
  }
}
