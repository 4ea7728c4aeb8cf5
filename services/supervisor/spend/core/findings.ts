// What the accounts call for: rests, problems and incidents.
import { formatDuration } from "../../../../lib/config/units.ts";
import { groupBy } from "../../../../lib/group-by.ts";
import { formatAmount, numberOf } from "../../../../lib/spend/amount.ts";
import { type Account, isUnreported, spentOf, UNREPORTED_AFTER_MS } from "./account.ts";

export interface Finding {
  readonly path: string;
  readonly kind: "spend_limit" | "spend_warning" | "spend_unreported";
  readonly meters: readonly string[];
  /** A sentence that names the path. */
  readonly text: string;
}

function describeLimit({ limit, meter }: Account): string {
  return `${formatAmount(limit?.max ?? 0)} ${meter} in ${formatDuration(limit?.perMs ?? 0)}`;
}

function describeSum(account: Account, nowMs: number): string {
  return `${formatAmount(numberOf(spentOf(account, nowMs)))} of ${describeLimit(account)}`;
}

function describeSource({ limit, meter }: Account): string {
  return limit?.otel ? `${meter} (the OpenTelemetry sum ${limit.otel})` : meter;
}

function byPath(accounts: readonly Account[]): [string, Account[]][] {
  return [...groupBy(accounts, ({ path }) => path)];
}

/** The paths that must rest, each with what completes "because …". That holds no sum, so it does not change as reports age. */
export function restsOf(accounts: readonly Account[]): Map<string, string> {
  return new Map(
    byPath(accounts.filter(({ isReached }) => isReached)).map(([path, own]) => [
      path,
      `${path} reached its spending limit of ${own.map(describeLimit).join(" and ")}`,
    ]),
  );
}

/** At most one of each kind for a path. A warning lasts through the rest that follows it. */
export function findingsOf(accounts: readonly Account[], nowMs: number): Finding[] {
  const find = (
    kind: Finding["kind"],
    applies: (account: Account) => boolean,
    say: (own: Account[]) => string,
  ): Finding[] =>
    byPath(accounts.filter(applies)).map(([path, own]) => ({
      path,
      kind,
      meters: own.map(({ meter }) => meter),
      text: `${path} ${say(own)}`,
    }));
  const sums = (own: Account[]): string => own.map((account) => describeSum(account, nowMs)).join(", and ");
  return [
    ...find(
      "spend_limit",
      ({ isReached }) => isReached,
      (own) => `has reached its spending limit, and rests until there is room: it has spent ${sums(own)}`,
    ),
    ...find(
      "spend_warning",
      ({ isNear }) => isNear,
      (own) => `is near its spending limit: it has spent ${sums(own)}`,
    ),
    ...find(
      "spend_unreported",
      isUnreported,
      (own) =>
        `has run for ${formatDuration(UNREPORTED_AFTER_MS)} and reported nothing on ${own.map(describeSource).join(" or ")}, so its spending limit protects nothing`,
    ),
  ];
}
