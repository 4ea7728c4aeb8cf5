import { setImmediate } from "node:timers/promises";
import type { RecordSumsRequest, ReportSpendRequest } from "../../../gen/heartwood/supervisor/v1/spend_pb.ts";
import { coalesce } from "../../../lib/async/coalesce.ts";
import { invalid } from "../../../lib/rpc/refusals.ts";
import { isTooLarge, parseUnits, reportProblem, unitsOf } from "../../../lib/spend/amount.ts";
import { digest } from "../config/recipes.ts";
import { requireSaved, type Store } from "../state/store.ts";
import { chainOf, meterMeant, metersFedBy } from "./core/ledger.ts";
import { advance, type Total } from "./core/series.ts";
import type { Ledger } from "./ledger.ts";
import { Recent } from "./recent.ts";

const REMEMBERED_IDS = 50_000;
const REMEMBERED_SERIES = 20_000;
/** Of one program, pool or job. A meter that has a limit is never refused. */
const MAX_METERS = 32;

type Sum = RecordSumsRequest["sums"][number];

/** Takes reports into the ledger, each once. A call resolves when its report is synced, and its limits are enforced. */
export class Reports {
  readonly #ledger: Ledger;
  readonly #store: Store;
  #ids: Recent<1> | undefined;
  #totals: Recent<Total> | undefined;
  /** The reports that arrive together share one sync. */
  readonly #sync = coalesce(async (): Promise<void> => {
    await setImmediate();
    this.#ledger.announce("report");
    this.#store.save();
  });

  constructor(ledger: Ledger, store: Store) {
    this.#ledger = ledger;
    this.#store = store;
  }

  /** Resolves to whether it is a repeat. */
  async add(
    path: string,
    { meter: given, amount, id }: Pick<ReportSpendRequest, "meter" | "amount" | "id">,
  ): Promise<boolean> {
    const problem = reportProblem(given, amount, id);
    if (problem) throw invalid("BAD_REPORT", problem);
    const spender = this.#ledger.spenderOf(path);
    const meter = meterMeant(this.#ledger.budget, spender, given);
    this.#checkRoom(spender, meter);
    const isRepeat = id !== "" && this.#isRepeat([this.#originOf(spender, meter), meter, id]);
    if (!isRepeat) this.#count(spender, meter, unitsOf(amount));
    await this.#stored();
    return isRepeat;
  }

  /** Resolves to the number of values that were refused. */
  async addSums({ path, run, sums }: RecordSumsRequest): Promise<number> {
    const spender = this.#ledger.spenderOf(path);
    let refused = 0;
    for (const sum of sums) {
      const meters = metersFedBy(this.#ledger.budget, spender, sum.name);
      if (meters.length === 0) continue;
      const amounts = sum.points.map((point) => this.#addedBy(path, run, sum, point));
      const counted = amounts.filter((units) => units !== undefined);
      refused += amounts.length - counted.length;
      const units = counted.reduce((all, own) => all + own, 0n);
      for (const meter of meters) {
        // An idle program exports the same totals again and again, which is worth no write.
        const isFirst = (each: string): boolean => this.#ledger.at(each, meter)?.unreportedMs !== null;
        if (units > 0n || (counted.length > 0 && chainOf(spender).some(isFirst)))
          this.#count(spender, meter, units);
      }
    }
    await this.#stored();
    return refused;
  }

  /** Undefined if the value is refused. */
  #addedBy(
    path: string,
    run: number,
    sum: Sum,
    { series, startNanos, timeNanos, value }: Sum["points"][number],
  ): bigint | undefined {
    const units = parseUnits(value);
    if (units === undefined) return undefined;
    const hasStart = startNanos !== 0n;
    // With no start time, only the run tells one life of a counter from the next.
    const name = [path, sum.name, series, hasStart ? String(startNanos) : run];
    if (!sum.cumulative) {
      if (isTooLarge(units)) return undefined;
      return units === 0n || this.#isRepeat([...name, String(timeNanos), value]) ? 0n : units;
    }
    this.#totals ??= new Recent(this.#store, "spend_series", REMEMBERED_SERIES);
    const key = digest(name);
    const next = advance(this.#totals.get(key), { units, timeNanos, hasStart, isMonotonic: sum.monotonic });
    if (!next) return 0n;
    if (isTooLarge(next.added)) return undefined;
    this.#totals.set(key, next.total);
    return next.added;
  }

  #originOf(path: string, meter: string): string {
    return this.#ledger.at(path, meter)?.origin ?? path;
  }

  #isRepeat(name: readonly unknown[]): boolean {
    this.#ids ??= new Recent(this.#store, "spend_id", REMEMBERED_IDS);
    const key = digest(name);
    if (this.#ids.get(key)) return true;
    this.#ids.set(key, 1);
    return false;
  }

  #checkRoom(spender: string, meter: string): void {
    const ledger = this.#ledger;
    if (ledger.at(spender, meter) || chainOf(spender).some((path) => ledger.at(path, meter)?.limit)) return;
    if (ledger.accounts.filter(({ path }) => path === spender).length < MAX_METERS) return;
    const message = `${spender} has reported on ${MAX_METERS} meters, which is the most, and no limit names this one`;
    throw invalid("TOO_MANY_METERS", message);
  }

  #count(spender: string, meter: string, units: bigint): void {
    this.#ledger.add(spender, meter, units);
    // Any flush may be the one that writes it.
    this.#store.syncNextFlush();
  }

  async #stored(): Promise<void> {
    await this.#sync();
    requireSaved(this.#store, "the report counts, but a new supervisor would not know of it");
  }
}
