import { randomUUID } from "node:crypto";
import { uptime } from "node:os";
import { ANY_BOOT } from "../../../lib/os/os.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import { type Store, StoredMap, StoredValue } from "../state/store.ts";
import { isLive, subtreeOf } from "../tree/model.ts";
import { isInScope } from "../tree/scope.ts";
import { budgetOf } from "./budget.ts";
import { type Account, isUnreported, judged, withRunning } from "./core/account.ts";
import { type Anchor, anchorFor, timeAt, wallTimeOf } from "./core/clock.ts";
import { type Finding, findingsOf } from "./core/findings.ts";
import {
  afterConfig,
  afterReport,
  afterReset,
  type Budget,
  chainOf,
  keyOf,
  surplusOf,
} from "./core/ledger.ts";

/** How often the time that a limit has run without a report is added up and stored. */
const RUNNING_STEP_MS = 10_000;

/** What has changed the accounts. */
export type Change = "report" | "time" | "config" | "reset";

interface LedgerDeps {
  readonly applied: AppliedConfig;
  readonly driver: TreeReader;
  readonly journal: Journal;
  readonly store: Store;
  readonly bootId: string;
}

/** The stored accounts. Its changes wait for the store's next flush. */
export class Ledger {
  /** Called when a limit has been reached or neared or no longer is, and after a new config. */
  onChange: (by: Change) => void = () => {};
  readonly #deps: LedgerDeps;
  readonly #bootId: string;
  readonly #accounts: StoredMap<Account>;
  readonly #anchor: StoredValue<Anchor | null>;
  /** The new paths of what the last config renamed, since a run reports under its old path until it has stopped. */
  #renamed = new Map<string, string>();
  #budget: Budget = { limits: new Map(), fingerprintAt: () => null };
  #latestMs: number;
  #countedAtMs: number;
  #hasChanged = false;

  constructor(deps: LedgerDeps) {
    this.#deps = deps;
    // Where a reboot cannot be told from a restart, each supervisor has to assume that there was one.
    this.#bootId = deps.bootId === ANY_BOOT ? randomUUID() : deps.bootId;
    this.#accounts = new StoredMap(deps.store, "spend");
    this.#anchor = new StoredValue<Anchor | null>(deps.store, "spend_clock", null);
    this.#latestMs = this.accounts.reduce(
      (latest, { lastReportMs }) => Math.max(latest, lastReportMs ?? 0),
      0,
    );
    this.#countedAtMs = deps.driver.clock.nowMs();
  }

  get accounts(): Account[] {
    return [...this.#accounts.rows.values()];
  }

  get budget(): Budget {
    return this.#budget;
  }

  at(path: string, meter: string): Account | undefined {
    return this.#accounts.rows.get(keyOf({ path, meter }));
  }

  /** The accounts of the limits at exactly this path. */
  limitsAt(path: string): Account[] {
    return this.#budget.limits.get(path)?.flatMap(({ meter }) => this.at(path, meter) ?? []) ?? [];
  }

  findings(): Finding[] {
    return this.#budget.limits.size === 0 ? [] : findingsOf(this.accounts, this.nowMs());
  }

  /** The program, pool or job whose spending a process's is. */
  spenderOf(path: string): string {
    const chain = chainOf(path);
    const old = chain.find((each) => this.#renamed.has(each));
    const [own = path] = chain;
    return old === undefined ? own : this.#renamed.get(old) + own.slice(old.length);
  }

  nowMs(): number {
    const reading = { bootId: this.#bootId, uptimeMs: uptime() * 1000, wallMs: Date.now() };
    const anchor = anchorFor(this.#anchor.value, reading, this.#latestMs);
    if (anchor !== this.#anchor.value) this.#anchor.set(anchor);
    this.#latestMs = timeAt(anchor, reading);
    return this.#latestMs;
  }

  /** Call it after `nowMs`. */
  wallTimeOf(atMs: number): number {
    return this.#anchor.value ? wallTimeOf(this.#anchor.value, atMs) : atMs;
  }

  /** Takes in the applied config's limits. */
  refresh(): void {
    const { applied, journal } = this.#deps;
    if (this.#accounts.rows.size === 0) this.#countedAtMs = this.#deps.driver.clock.nowMs();
    this.#budget = budgetOf(applied);
    if (this.#budget.limits.size + this.#accounts.rows.size === 0) return;
    const { accounts, renames } = afterConfig(this.#accounts.rows, this.#budget, this.nowMs());
    for (const key of this.#accounts.rows.keys()) if (!accounts.has(key)) this.#accounts.set(key, undefined);
    for (const account of accounts.values()) this.#put(account);
    this.#renamed = new Map(renames.map(({ from, to }) => [from, to]));
    for (const { from, to, meter } of renames) {
      const message = `takes over what ${from} has spent on ${meter}, since it seems to have been renamed`;
      journal.record({ kind: "notice", path: to, run: 0, message });
    }
    this.#hasChanged = true;
  }

  add(path: string, meter: string, units: bigint): void {
    const nowMs = this.nowMs();
    const { size } = this.#accounts.rows;
    for (const account of afterReport(this.#accounts.rows, this.#budget, { path, meter, units }, nowMs))
      this.#put(account);
    if (this.#accounts.rows.size > size)
      for (const account of surplusOf(this.#accounts.rows, nowMs))
        this.#accounts.set(keyOf(account), undefined);
  }

  /** Returns how many accounts were cleared. */
  reset(scope: string): number {
    const accounts = afterReset(this.#accounts.rows, (path) => isInScope(path, scope));
    for (const account of accounts) this.#put(account);
    return accounts.length;
  }

  get isIdle(): boolean {
    return this.#accounts.rows.size === 0;
  }

  /** Call it at each tick. */
  tick(): void {
    if (this.isIdle) return;
    const nowMs = this.nowMs();
    for (const account of this.accounts)
      if (account.isReached || account.isNear) this.#put(judged(account, nowMs));
    this.#countRunning();
    this.announce("time");
  }

  /** Calls `onChange`, if there has been a change since the last call. */
  announce(by: Change): void {
    if (!this.#hasChanged) return;
    this.#hasChanged = false;
    this.onChange(by);
  }

  #countRunning(): void {
    const { tree, clock } = this.#deps.driver;
    const passedMs = clock.nowMs() - this.#countedAtMs;
    const isDue = passedMs >= RUNNING_STEP_MS;
    if (isDue) this.#countedAtMs += passedMs;
    for (const account of this.accounts) {
      const { path, limit, unreportedMs } = account;
      const node = tree.nodes.get(path);
      if (!limit || !node || unreportedMs === null || isUnreported(account)) continue;
      // A job's runs might take a year to add up to an hour, so its hour begins with the first that is seen.
      const isJobUnderWay = path.startsWith("jobs/") && (unreportedMs > 0 || node.children.length > 0);
      if (isJobUnderWay && unreportedMs === 0) this.#put(withRunning(account, 1));
      else if (isDue && (isJobUnderWay || this.#isRunning(path)))
        this.#put(withRunning(account, Math.round(passedMs)));
    }
  }

  #isRunning(path: string): boolean {
    const { applied, driver } = this.#deps;
    const node = driver.tree.nodes.get(path);
    if (!node) return false;
    if (
      applied.config.pools.some(({ name, source }) => path === `pools/${name}` && source.kind === "external")
    )
      return true;
    return subtreeOf(driver.tree, node).some(({ spec, phase }) => spec.kind === "process" && isLive(phase));
  }

  #put(account: Account): void {
    const before = this.#accounts.rows.get(keyOf(account));
    if (account === before) return;
    this.#accounts.set(keyOf(account), account);
    this.#hasChanged ||=
      account.isReached !== Boolean(before?.isReached) || account.isNear !== Boolean(before?.isNear);
  }
}
