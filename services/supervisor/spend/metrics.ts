import type { Metrics } from "../../../lib/service/metrics.ts";
import { numberOf } from "../../../lib/spend/amount.ts";
import { type Account, spentOf } from "./core/account.ts";
import type { Ledger } from "./ledger.ts";

/** Only meters with a limit are shown, since a child may make up any other name. */
export function measureSpend(metrics: Metrics, ledger: Ledger): void {
  const gauge = (name: string, help: string, read: (account: Account) => number): void =>
    metrics.gauges(name, help, ["path", "meter"], () =>
      ledger.accounts.flatMap((account) =>
        account.limit ? [[{ path: account.path, meter: account.meter }, read(account)] as const] : [],
      ),
    );
  gauge("heartwood_spend", "What has been reported within a spending limit's window.", (account) =>
    numberOf(spentOf(account, ledger.nowMs())),
  );
  gauge("heartwood_spend_max", "A spending limit's `max`.", ({ limit }) => limit?.max ?? 0);
  metrics.restrict("heartwood_spend", "heartwood_spend_max");
  gauge(
    "heartwood_spend_used_ratio",
    "The share of a spending limit's `max` that has been spent.",
    (account) => numberOf(spentOf(account, ledger.nowMs())) / (account.limit?.max ?? 1),
  );
  gauge(
    "heartwood_spend_limit_reached",
    "1 while what is under a spending limit rests because of it.",
    ({ isReached }) => Number(isReached),
  );
}
