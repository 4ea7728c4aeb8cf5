// How the commands and the dashboard show a meter. The dashboard uses this, so it imports nothing of Node.js.
import { type Spend, SpendState } from "../../gen/heartwood/supervisor/v1/spend_pb.ts";
import { formatDuration } from "../config/units.ts";
import { formatAmount } from "./amount.ts";

const STATE_WORDS: Readonly<Record<SpendState, string>> = {
  [SpendState.UNSPECIFIED]: "unknown",
  [SpendState.NO_LIMIT]: "no limit",
  [SpendState.NO_REPORT]: "nothing reported yet",
  [SpendState.WITHIN]: "within its limit",
  [SpendState.NEAR]: "near its limit",
  [SpendState.REACHED]: "limit reached",
};

export function spendStateWord({ state }: Spend): string {
  return STATE_WORDS[state] ?? STATE_WORDS[SpendState.UNSPECIFIED];
}

export function windowOf({ per }: Spend): string {
  return formatDuration(Number(per?.seconds ?? 0) * 1000 + (per?.nanos ?? 0) / 1e6);
}

/** Rounded down, so that 100% is shown only at the limit. */
export function percentOf({ spent, max }: Spend): number {
  return Math.floor((100 * spent) / max + 1e-9);
}

/** As in "4.2 of 20 usd in 1d". */
export function describeSpend(spend: Spend): string {
  const limit = spend.max > 0 ? ` of ${formatAmount(spend.max)}` : "";
  return `${formatAmount(spend.spent)}${limit} ${spend.meter} in ${windowOf(spend)}`;
}
