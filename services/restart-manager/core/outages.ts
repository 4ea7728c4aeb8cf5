// Finds which open incidents share a cause. An outage is the incident that is nearest to that cause, which leads it,
// and the incidents that it explains.
import type { Incident } from "./incidents.ts";
import type { Kind } from "./kinds.ts";

/** The kinds that can explain another incident, the most telling first. */
const CAUSES: readonly Kind[] = ["parked", "failed", "setup_failed", "blocked", "escalated", "flapping"];
/** With these, nothing at or under the path runs. */
const HOLDS_DOWN = CAUSES.slice(0, CAUSES.indexOf("escalated"));
/** The kinds that another incident can explain. Lost tasks or a full disk are never put down to something else. */
const EFFECTS: readonly Kind[] = [...CAUSES, "component_failed", "roll_halted", "replacement_failed"];
/** How far apart a cause and its effects may open. It is longer than the 10 minutes that `blocked` takes. */
export const SAME_OUTAGE_MS = 900_000;

/** What each child or supervisor needs, by its path. */
export type Dependencies = ReadonlyMap<string, readonly string[]>;

export interface Outage {
  readonly lead: Incident;
  readonly affected: readonly Incident[];
}

/** "web.2" gives "web". */
export function withoutReplica(path: string): string {
  return path.replace(/\.\d+$/, "");
}

/** The path, its set of replicas and the supervisors above it, nearest first. */
function lineageOf(path: string): string[] {
  const names = withoutReplica(path).split("/").filter(Boolean);
  return [...new Set([path, ...names.map((_, up) => names.slice(0, names.length - up).join("/")), "/"])];
}

/** Everything that can be reached from the path, nearest first. A supervisor's edges count for all that is under it. */
function* reachableFrom(path: string, edges: Dependencies): Iterable<string> {
  const found = new Set([path]);
  for (const each of found) {
    if (each !== path) yield each;
    for (const above of lineageOf(each)) for (const next of edges.get(above) ?? []) found.add(next);
  }
}

/** Whether the path needs one of these processes, directly or through others. */
export function dependsOnAny(
  path: string,
  processes: readonly string[],
  dependencies: Dependencies,
): boolean {
  const holders = new Set(processes.flatMap(lineageOf));
  return holders.size > 0 && [...reachableFrom(path, dependencies)].some((needed) => holders.has(needed));
}

/** The children that need the path, directly or through others. */
export function dependentsOf(path: string, dependencies: Dependencies): string[] {
  const reversed = new Map<string, string[]>();
  for (const [child, needs] of dependencies)
    for (const needed of needs) reversed.set(needed, [...(reversed.get(needed) ?? []), child]);
  return [...reachableFrom(path, reversed)];
}

function originOf({ path, culprit }: Incident): string {
  return withoutReplica(culprit || path);
}

/** A child comes before its supervisor, then the more telling kind, and then the older incident. */
function nearestToCauseFirst(a: Incident, b: Incident): number {
  const depthOf = ({ path }: Incident): number => path.split("/").filter(Boolean).length;
  return (
    depthOf(b) - depthOf(a) ||
    EFFECTS.indexOf(a.kind) - EFFECTS.indexOf(b.kind) ||
    a.openedAtMs - b.openedAtMs
  );
}

/** The first incident for each of the keys that `keysOf` gives it. */
function indexOf(
  incidents: readonly Incident[],
  keysOf: (incident: Incident) => string[],
): Map<string, Incident> {
  return new Map(
    incidents.toReversed().flatMap((incident) => keysOf(incident).map((key) => [key, incident])),
  );
}

/** For each incident that another explains, by its id, the incident that leads its outage. */
export function leadsOf(open: readonly Incident[], dependencies: Dependencies): Map<string, Incident> {
  const effects = open.filter(({ kind }) => EFFECTS.includes(kind)).sort(nearestToCauseFirst);
  const causes = effects.filter(({ kind }) => CAUSES.includes(kind));
  const byOrigin = indexOf(causes, (incident) => [originOf(incident)]);
  const atOrUnder = indexOf(causes, ({ path }) => lineageOf(path));
  const holding = indexOf(causes, ({ path, kind }) => (HOLDS_DOWN.includes(kind) ? [path] : []));

  function* possibleCausesOf(incident: Incident): Iterable<Incident | undefined> {
    const origin = originOf(incident);
    yield byOrigin.get(origin);
    for (const needed of reachableFrom(origin, dependencies)) {
      yield atOrUnder.get(needed);
      for (const above of lineageOf(needed)) yield holding.get(above);
    }
    for (const above of lineageOf(incident.path)) yield holding.get(above);
  }

  const explainedBy = new Map<Incident, Incident>();
  const leadOf = (incident: Incident): Incident => {
    let lead = incident;
    for (let next = explainedBy.get(lead); next; next = explainedBy.get(lead)) lead = next;
    return lead;
  };
  for (const incident of effects) {
    for (const cause of possibleCausesOf(incident)) {
      // An incident explains neither what was open long before it, nor what explains it.
      if (!cause || cause.openedAtMs - incident.openedAtMs > SAME_OUTAGE_MS || leadOf(cause) === incident)
        continue;
      explainedBy.set(incident, cause);
      break;
    }
  }
  return new Map([...explainedBy.keys()].map((incident) => [incident.id, leadOf(incident)]));
}

/** Every incident is in exactly one outage, which may have no other. */
export function outagesOf(open: readonly Incident[], dependencies: Dependencies): Outage[] {
  const leads = leadsOf(open, dependencies);
  const outages = new Map(
    open.filter(({ id }) => !leads.has(id)).map((lead) => [lead, { lead, affected: [] as Incident[] }]),
  );
  for (const incident of open) {
    const lead = leads.get(incident.id);
    if (lead) outages.get(lead)?.affected.push(incident);
  }
  return [...outages.values()];
}
