import { poolRestartValues, programRestartValues } from "../../../lib/config/digest.ts";
import type { ChildConfig, Config } from "../../../lib/config/types.ts";
import { canonical } from "./recipes.ts";

export interface Difference {
  readonly path: string;
  readonly kind: "added" | "removed" | "restarted" | "updated";
  /** The keys that changed, as the config file spells them. */
  readonly keys: readonly string[];
  /** For a removed pool, its waiting and dead tasks, if they could be counted. */
  readonly tasksLeft?: number;
}

const KEY_IN_FILE: Readonly<Record<string, string>> = {
  budget: "max_restarts or time_window",
  type: "pool_type",
  source: "module, exec or command",
  scaleUpThreshold: "autoscale",
  scaleDownThreshold: "autoscale",
  scaleIntervalMs: "autoscale",
  exportsMetrics: "spend",
  drainTimeoutMs: "task_drain_timeout",
};

type Entry = Readonly<Record<string, unknown>>;

function entriesOf(config: Config): Map<string, Entry> {
  const entries = new Map<string, Entry>();
  const visit = (child: ChildConfig): void => {
    if (child.kind === "program") entries.set(child.path, { ...child });
    else {
      entries.set(child.path, { ...child, children: child.children.map(({ path }) => path) });
      child.children.forEach(visit);
    }
  };
  visit(config.root);
  entries.set("/", {
    ...entries.get("/"),
    onExhausted: config.exitOnExhausted,
  });
  for (const pool of config.pools) entries.set(`pools/${pool.name}`, { ...pool });
  for (const job of config.jobs) entries.set(`jobs/${job.name}`, { ...job });
  entries.set("(isolation)", { jobObjects: config.overallCaps });
  const { intervalMs, requireOwner, deadmanUrl } = config.sweep;
  entries.set("(sweep)", { checkIntervalMs: intervalMs, requireOwner, deadmanUrl });
  entries.set("(incidents)", { sinks: config.incidents.sinks, remindMs: config.incidents.remindMs });
  return entries.set("(shutdown)", config.shutdown);
}

function compare(path: string, before: Entry, after: Entry): Difference[] {
  // An added or removed child is a difference of its own. Its supervisor differs only if the order has changed.
  const kept = (own: unknown, other: unknown): unknown =>
    Array.isArray(own) && Array.isArray(other) ? own.filter((child) => other.includes(child)) : own;
  const value = (own: Entry, other: Entry, key: string): string =>
    canonical(key === "children" ? kept(own[key], other[key]) : own[key]);
  const reshaped = before.kind !== after.kind;
  const keys = reshaped
    ? ["command", "children"]
    : Object.keys({ ...after, ...before }).filter(
        (key) => value(before, after, key) !== value(after, before, key),
      );
  if (keys.length === 0) return [];
  const restartValues = path.startsWith("pools/") ? poolRestartValues : programRestartValues;
  const renamed = (before.replicas === null) !== (after.replicas === null);
  const outdated = canonical(restartValues(before as never)) !== canonical(restartValues(after as never));
  // A job's run is left to finish as it began.
  const restarts = !path.startsWith("jobs/") && (reshaped || renamed || outdated);
  // `max_clients` is carried out as replicas, which the file then does not have.
  const written = keys.filter((key) => key !== "replicas" || !keys.includes("maxClients"));
  const spelled = written.map(
    (key) =>
      KEY_IN_FILE[key] ?? key.replace(/Ms$/, "").replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
  );
  return [{ path, kind: restarts ? "restarted" : "updated", keys: [...new Set(spelled)] }];
}

export function differenceOf(before: Config, after: Config): Difference[] {
  const [old, current] = [entriesOf(before), entriesOf(after)];
  const removed = [...old.keys()]
    .filter((path) => !current.has(path))
    .map((path): Difference => ({ path, kind: "removed", keys: [] }));
  const rest = [...current].flatMap(([path, entry]): Difference[] => {
    const earlier = old.get(path);
    return earlier ? compare(path, earlier, entry) : [{ path, kind: "added", keys: [] }];
  });
  return [...removed, ...rest];
}
