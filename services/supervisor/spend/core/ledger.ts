// All the accounts, and what a report, a reset and a new config do to them.
import type { SpendLimit } from "../../../../lib/config/types.ts";
import { groupBy } from "../../../../lib/group-by.ts";
import { type Account, cleared, judged, newAccount, withLimit, withReport } from "./account.ts";
import { compact } from "./window.ts";

/** Past this many accounts with no limit, those that were fed longest ago are dropped. */
export const MAX_UNLIMITED = 2000;

/** By `keyOf`. */
export type Accounts = ReadonlyMap<string, Account>;

/** What the ledger needs to know of a config. */
export interface Budget {
  /** Only the paths that have some. */
  readonly limits: ReadonlyMap<string, readonly SpendLimit[]>;
  /** A digest of what runs at the path. Null if the config has no such path. */
  fingerprintAt(path: string): string | null;
}

export interface Rename {
  readonly from: string;
  readonly to: string;
  readonly meter: string;
}

type Place = Pick<Account, "path" | "meter" | "fingerprint">;

export function keyOf({ path, meter }: Pick<Account, "path" | "meter">): string {
  return `${path} ${meter}`;
}

/** The paths toward which a process's spending counts, nearest first: its program, pool or job, and the supervisors above. */
export function chainOf(path: string): string[] {
  const names = path.replace(/\.\d+$/, "").split("/");
  if (names[0] === "pools" || names[0] === "jobs") return [names.slice(0, 2).join("/")];
  return names.map((_, index) => names.slice(0, names.length - index).join("/"));
}

/**
 * The accounts that a report changes. Each supervisor has an account of its own, so what a child has spent still counts
 * there after the child is removed or reset.
 */
export function afterReport(
  accounts: Accounts,
  budget: Budget,
  { path: spender, meter, units }: { path: string; meter: string; units: bigint },
  nowMs: number,
): Account[] {
  return chainOf(spender).map((path) => {
    const account =
      accounts.get(keyOf({ path, meter })) ?? newAccount(path, meter, budget.fingerprintAt(path));
    return withReport(account, units, nowMs);
  });
}

export function afterReset(accounts: Accounts, isWithin: (path: string) => boolean): Account[] {
  return [...accounts.values()].filter(({ path }) => isWithin(path)).map(cleared);
}

/** The meters that an OpenTelemetry sum feeds when this process exports it. */
export function metersFedBy({ limits }: Budget, spender: string, sum: string): string[] {
  const covering = chainOf(spender).flatMap((path) => limits.get(path) ?? []);
  return [...new Set(covering.filter(({ otel }) => otel === sum).map(({ meter }) => meter))];
}

/** The meter that a report counts on. `USD` is taken for a limit's `usd`, which it would otherwise slip past. */
export function meterMeant({ limits }: Budget, spender: string, meter: string): string {
  const meters = chainOf(spender).flatMap((path) => limits.get(path)?.map((limit) => limit.meter) ?? []);
  if (meters.includes(meter)) return meter;
  return meters.find((each) => each.toLowerCase() === meter.toLowerCase()) ?? meter;
}

function lastName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * Pairs the accounts whose paths this config drops with the limits at paths that are new to the ledger. A config does
 * not say what was renamed, so a doubt is settled on the side of keeping a count.
 */
function renamesOf(accounts: Accounts, budget: Budget): Rename[] {
  const gone = new Set(
    [...accounts.values()].filter(
      ({ path, fingerprint }) => fingerprint !== null && budget.fingerprintAt(path) === null,
    ),
  );
  if (gone.size === 0) return [];
  const arrived = new Set<Place>(
    [...budget.limits]
      .flatMap(([path, limits]) => limits.map(({ meter }) => ({ path, meter })))
      .filter((place) => !accounts.get(keyOf(place))?.fingerprint)
      .map((place) => ({ ...place, fingerprint: budget.fingerprintAt(place.path) })),
  );
  const renames: Rename[] = [];
  const pair = (
    traitOf: (place: Place) => string,
    isFit: (olds: Account[], places: Place[]) => boolean = () => true,
  ): void => {
    const nameOf = (place: Place): string => `${place.meter} ${traitOf(place)}`;
    const candidates = groupBy(
      [...gone].sort((a, b) => Number(a.limit === null) - Number(b.limit === null)),
      nameOf,
    );
    for (const [name, places] of groupBy([...arrived], nameOf)) {
      const olds = candidates.get(name) ?? [];
      if (!isFit(olds, places)) continue;
      for (const [index, place] of places.slice(0, olds.length).entries()) {
        const old = olds[index] as Account;
        renames.push({ from: old.path, to: place.path, meter: place.meter });
        gone.delete(old);
        arrived.delete(place);
      }
    }
  };
  pair(({ path, fingerprint }) => `${fingerprint} ${lastName(path)}`);
  pair(({ fingerprint }) => `${fingerprint}`);
  pair(({ path }) => lastName(path));
  // Renamed and edited at once: it is the only limit on its meter that went, and the only one that came.
  pair(
    () => "",
    (olds, places) => places.length === 1 && olds.filter(({ limit }) => limit !== null).length === 1,
  );
  // The meters that have no limit at the new path go there too, since one may be added later.
  const newPaths = new Map(renames.map(({ from, to }) => [from, to]));
  const taken = new Set(newPaths.values());
  const unpaired = groupBy(
    [...arrived].filter(({ path }) => !taken.has(path)),
    ({ fingerprint }) => `${fingerprint}`,
  );
  for (const { path, meter, fingerprint } of gone) {
    const alike = new Set(unpaired.get(`${fingerprint}`)?.map((place) => place.path));
    const to = newPaths.get(path) ?? (alike.size === 1 ? [...alike][0] : undefined);
    if (to !== undefined) renames.push({ from: path, to, meter });
  }
  return renames;
}

function move(
  accounts: Map<string, Account>,
  old: Account,
  to: Pick<Account, "path" | "meter">,
  nowMs: number,
): void {
  const both = [...old.buckets, ...(accounts.get(keyOf(to))?.buckets ?? [])].sort(([a], [b]) => a - b);
  accounts.delete(keyOf(old));
  accounts.set(keyOf(to), { ...old, ...to, buckets: compact(both, nowMs, old.keepMs) });
}

/** A limit that has lost its name to one on the same OpenTelemetry sum passes its count to that one. */
function followSums(accounts: Map<string, Account>, { limits }: Budget, nowMs: number): void {
  for (const old of [...accounts.values()]) {
    const { path, limit } = old;
    const own = limits.get(path) ?? [];
    if (!limit?.otel || own.some(({ meter }) => meter === old.meter)) continue;
    const heir = own.find(
      ({ meter, otel }) => otel === limit.otel && accounts.get(keyOf({ path, meter }))?.limit?.otel !== otel,
    );
    if (heir) move(accounts, old, { path, meter: heir.meter }, nowMs);
  }
}

/** The accounts under a new config. One that it leaves as it was is the same object. */
export function afterConfig(
  before: Accounts,
  budget: Budget,
  nowMs: number,
): { accounts: Accounts; renames: Rename[] } {
  const accounts = new Map(before);
  const renames = renamesOf(before, budget);
  for (const { from, to, meter } of renames)
    move(accounts, before.get(keyOf({ path: from, meter })) as Account, { path: to, meter }, nowMs);
  followSums(accounts, budget, nowMs);
  for (const [path, limits] of budget.limits)
    for (const { meter } of limits)
      if (!accounts.has(keyOf({ path, meter })))
        accounts.set(keyOf({ path, meter }), newAccount(path, meter, null));
  for (const [key, account] of accounts) {
    const fingerprint = budget.fingerprintAt(account.path);
    const limit = budget.limits.get(account.path)?.find(({ meter }) => meter === account.meter) ?? null;
    const placed = fingerprint === account.fingerprint ? account : { ...account, fingerprint };
    accounts.set(key, judged(withLimit(placed, limit), nowMs));
  }
  for (const account of surplusOf(accounts, nowMs)) accounts.delete(keyOf(account));
  return { accounts, renames };
}

/** The accounts with no limit that hold nothing any more, or are too many. */
export function surplusOf(accounts: Accounts, nowMs: number): Account[] {
  return [...accounts.values()]
    .filter(({ limit }) => limit === null)
    .sort((a, b) => (b.lastReportMs ?? 0) - (a.lastReportMs ?? 0))
    .filter(
      ({ lastReportMs, keepMs }, index) =>
        index >= MAX_UNLIMITED || lastReportMs === null || nowMs - lastReportMs >= keepMs,
    );
}
