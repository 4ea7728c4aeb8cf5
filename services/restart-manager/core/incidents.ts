// Which incidents open, change and resolve when a service reports what is wrong now.
import { type Causes, withCause, withDeferredSent } from "./causes.ts";
import type { Kind } from "./kinds.ts";

export const KEPT_RESOLVED = 1000;
export const KEPT_RESOLVED_MS = 30 * 86_400_000;

export interface Subject {
  readonly path: string;
  readonly kind: Kind;
}

/** Something that is wrong now. Its source does the counting, so receiving it twice changes nothing. */
export interface Trouble extends Subject {
  readonly count: number;
  readonly owner: string;
  readonly cause: string;
  readonly lastLines: readonly string[];
  /** A hash of the cause and the lines as they were before masking. */
  readonly fingerprint: string;
  /** A hash of the cause, without whatever differs each time that it happens. */
  readonly signature: string;
  /** For a supervisor that gave up, the process under it whose failure began that. */
  readonly culprit?: string;
}

export type ResolvedBy = "recovery" | "person";

/** Times are wall-clock milliseconds. */
export interface Incident extends Trouble {
  readonly id: string;
  /** The service that reported it. Only that service can resolve it. */
  readonly source: string;
  readonly openedAtMs: number;
  readonly updatedAtMs: number;
  readonly resolved: { readonly atMs: number; readonly why: string; readonly by?: ResolvedBy } | null;
  /** Unset until a cause has been reported with its signature. */
  readonly causes?: Causes;
  /** The highest count that it has had, once its count has fallen, as it does while dead tasks are retried. */
  readonly peakCount?: number;
  readonly acknowledged?: { readonly atMs: number; readonly note: string };
}

export interface TroubleReport {
  readonly source: string;
  readonly troubles: readonly Trouble[];
  readonly recoveries: readonly (Subject & { readonly why: string; readonly by?: ResolvedBy })[];
  /** The keys of all the source's troubles, once it has reported them all. */
  readonly all: ReadonlySet<string> | null;
}

export interface Change {
  /** The sinks are notified of every event but `updated`. */
  readonly event: "opened" | "new_cause" | "updated" | "resolved";
  readonly incident: Incident;
}

export function keyOf({ path, kind }: Subject): string {
  return `${kind} ${path}`;
}

/** How many different causes it has had that the sinks are to get. */
export function causeCountOf({ causes }: Incident): number {
  return causes?.told ?? 1;
}

/** Acknowledging it again keeps the first time, and an empty note keeps the earlier note. */
export function acknowledged(incident: Incident, note: string, wallMs: number): Incident {
  const earlier = incident.acknowledged;
  return {
    ...incident,
    acknowledged: { atMs: earlier?.atMs ?? wallMs, note: note || (earlier?.note ?? "") },
  };
}

/** `open` holds the open incidents by `keyOf`. The changes are to be applied in order. */
export function changesOf(
  open: ReadonlyMap<string, Incident>,
  { source, troubles, recoveries, all }: TroubleReport,
  wallMs: number,
  newId: () => string,
): Change[] {
  const changes: Change[] = [];
  const changed = new Map<string, Incident>();
  const current = (key: string): Incident | undefined => {
    const incident = changed.get(key) ?? open.get(key);
    return incident?.resolved ? undefined : incident;
  };
  const change = (event: Change["event"], next: Incident): void => {
    const before = current(keyOf(next));
    const peakCount = Math.max(before?.peakCount ?? 0, before?.count ?? 0);
    // A resolved incident keeps its highest count, and not the count that it had just before the end.
    const fallen = next.resolved ? { count: peakCount } : { peakCount };
    const incident = peakCount > next.count ? { ...next, ...fallen } : next;
    changed.set(keyOf(incident), incident);
    changes.push({ event, incident });
  };
  const resolve = (key: string, why: string, by?: ResolvedBy): void => {
    const incident = current(key);
    if (incident?.source === source)
      change("resolved", { ...incident, updatedAtMs: wallMs, resolved: { atMs: wallMs, why, by } });
  };

  for (const recovery of recoveries) resolve(keyOf(recovery), recovery.why, recovery.by);
  for (const trouble of troubles) {
    const known = current(keyOf(trouble));
    const { causes, notify } = withCause(known?.causes, trouble, wallMs);
    const fresh = { ...trouble, source, updatedAtMs: wallMs, resolved: null, causes };
    if (!known) change("opened", { ...fresh, id: newId(), openedAtMs: wallMs });
    else if (notify) change("new_cause", { ...known, ...fresh });
    else if (known.fingerprint !== trouble.fingerprint) change("updated", { ...known, ...fresh });
    // Text that is reported again keeps its first masking, since a secret in it may have been replaced since.
    else if (known.count !== trouble.count || known.owner !== trouble.owner || known.causes !== causes)
      change("updated", {
        ...known,
        count: trouble.count,
        owner: trouble.owner,
        updatedAtMs: wallMs,
        causes,
      });
  }
  if (all)
    for (const key of open.keys()) if (!all.has(key)) resolve(key, `the ${source} no longer reports it`);
  return changes;
}

/** The new causes that the rate limit held back, and that may be sent now. */
export function deferredChanges(open: Iterable<Incident>, wallMs: number): Change[] {
  return [...open].flatMap((incident): Change[] => {
    const deferred = incident.causes?.deferred;
    const causes = incident.causes && withDeferredSent(incident.causes, wallMs);
    if (!causes) return [];
    return [{ event: "new_cause", incident: { ...incident, ...deferred, causes, updatedAtMs: wallMs } }];
  });
}

/** Open ones first; then the latest to be opened, or to be resolved. */
export function inListOrder(incidents: Iterable<Incident>): Incident[] {
  const timeOf = ({ resolved, openedAtMs }: Incident): number => resolved?.atMs ?? openedAtMs;
  return [...incidents].sort(
    (a, b) => Number(a.resolved !== null) - Number(b.resolved !== null) || timeOf(b) - timeOf(a),
  );
}

/** The resolved incidents that are too many or too old to keep. An open one is never forgotten. */
export function expired(incidents: Iterable<Incident>, wallMs: number): Incident[] {
  return inListOrder([...incidents].filter(({ resolved }) => resolved)).filter(
    ({ updatedAtMs }, index) => index >= KEPT_RESOLVED || wallMs - updatedAtMs > KEPT_RESOLVED_MS,
  );
}
