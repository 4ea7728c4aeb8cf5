// Spending limits in a world: the real ledger's decisions, checked against a plain list of what was reported.
import { ok } from "node:assert/strict";
import { unitsOf } from "../../lib/spend/amount.ts";
import { judged } from "../../services/supervisor/spend/core/account.ts";
import { findingsOf, restsOf } from "../../services/supervisor/spend/core/findings.ts";
import {
  afterConfig,
  afterReport,
  afterReset,
  chainOf,
  keyOf,
} from "../../services/supervisor/spend/core/ledger.ts";
import { restEventsOf } from "../../services/supervisor/spend/core/rests.ts";
import { isInScope } from "../../services/supervisor/tree/scope.ts";

/** Every program and supervisor has it. The window is shorter than the lull after a storm. */
const LIMIT = { meter: "usd", max: 10, perMs: 6000, otel: null };

/** It outlasts a supervisor, as the stored accounts do. */
export class Spending {
  readonly #world;
  #accounts = new Map();
  #budget;
  #reports: { path: string; atMs: number; amount: number }[] = [];

  constructor(world) {
    this.#world = world;
  }

  get findings() {
    return findingsOf([...this.#accounts.values()], this.#world.timeline.nowMs);
  }

  onConfig(applied): void {
    const paths = applied.paths.filter((path) => path !== "/" && chainOf(path)[0] === path);
    this.#budget = {
      limits: new Map(paths.map((path) => [path, [LIMIT]])),
      fingerprintAt: (path) => (paths.includes(path) ? applied.child(path).kind : null),
    };
    this.#accounts = new Map(afterConfig(this.#accounts, this.#budget, this.#world.timeline.nowMs).accounts);
    // The count of a path that has gone may have passed to another.
    this.#reports = this.#reports.filter(({ path }) => paths.includes(path));
  }

  report(spender: string, amount: number): void {
    const { nowMs } = this.#world.timeline;
    const report = { path: spender, meter: LIMIT.meter, units: unitsOf(amount) };
    this.#put(afterReport(this.#accounts, this.#budget, report, nowMs));
    for (const path of chainOf(spender))
      if (this.#budget.limits.has(path)) this.#reports.push({ path, atMs: nowMs, amount });
  }

  reset(scope: string): void {
    this.#put(afterReset(this.#accounts, (path) => isInScope(path, scope)));
    this.#reports = this.#reports.filter(({ path }) => !isInScope(path, scope));
  }

  /** What the supervisor sends the tree after a report, with a config, and every second. */
  events(tree) {
    const { nowMs } = this.#world.timeline;
    this.#put(
      [...this.#accounts.values()]
        .filter(({ isReached, isNear }) => isReached || isNear)
        .map((account) => judged(account, nowMs)),
    );
    const events = restEventsOf(tree, restsOf([...this.#accounts.values()]), "its limit had room again");
    for (const { type } of events) this.#world.count(`spending ${type}`);
    return events;
  }

  checkSpawn(path: string): void {
    const { nowMs } = this.#world.timeline;
    for (const link of chainOf(path)) {
      const recent = this.#reports.filter(
        (report) => report.path === link && nowMs - report.atMs < LIMIT.perMs,
      );
      const spent = recent.reduce((sum, { amount }) => sum + amount, 0);
      ok(spent < LIMIT.max, `${path} was spawned, though ${link} has spent ${spent}`);
    }
  }

  #put(accounts): void {
    for (const account of accounts) this.#accounts.set(keyOf(account), account);
  }
}
