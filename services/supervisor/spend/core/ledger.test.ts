import { expect, test } from "vitest";
import { numberOf, unitsOf } from "../../../../lib/spend/amount.ts";
import { judged, resumeAtMs, spentOf, UNREPORTED_AFTER_MS, withRunning } from "./account.ts";
import { findingsOf, restsOf } from "./findings.ts";
import {
  afterConfig,
  afterReport,
  afterReset,
  chainOf,
  keyOf,
  MAX_UNLIMITED,
  meterMeant,
  surplusOf,
} from "./ledger.ts";

const HOUR_MS = 3_600_000;

/** A config maps each path to its command, and perhaps a limit on usd. */
class Books {
  accounts = new Map();
  nowMs = 1e12;

  constructor(config) {
    this.configure(config);
  }

  configure(config) {
    const limits = Object.entries(config).flatMap(
      ([path, [, max, perMs = HOUR_MS, otel = null, meter = "usd"]]) =>
        max ? [[path, [{ meter, max, perMs, otel }]]] : [],
    );
    this.budget = { limits: new Map(limits), fingerprintAt: (path) => config[path]?.[0] ?? null };
    this.accounts = afterConfig(this.accounts, this.budget, this.nowMs).accounts;
    return this;
  }

  put(accounts) {
    for (const account of accounts) this.accounts.set(keyOf(account), account);
    return this;
  }

  spend(path, amount) {
    return this.put(
      afterReport(this.accounts, this.budget, { path, meter: "usd", units: unitsOf(amount) }, this.nowMs),
    );
  }

  wait(ms) {
    this.nowMs += ms;
    return this.put(this.all.map((account) => judged(account, this.nowMs)));
  }

  get all() {
    return [...this.accounts.values()];
  }

  get sums() {
    return Object.fromEntries(
      this.all.map((account) => [account.path, numberOf(spentOf(account, this.nowMs))]),
    );
  }

  get kinds() {
    return findingsOf(this.all, this.nowMs).map(({ kind }) => kind);
  }
}

test("spending counts toward its program, pool or job, and every supervisor above", () => {
  expect(chainOf("app/agents/coder.12")).toEqual(["app/agents/coder", "app/agents", "app"]);
  expect(["pools/p/worker.2", "jobs/j/run.1"].flatMap(chainOf)).toEqual(["pools/p", "jobs/j"]);
});

test("it warns at 80%, rests at the limit, and resumes only below 90%", () => {
  const books = new Books({ a: ["x", 10] });
  for (let count = 0; count < 79; count++) books.wait(20_000).spend("a", 0.1);
  expect(books.kinds).toEqual([]);
  expect(books.wait(20_000).spend("a", 0.1).kinds).toEqual(["spend_warning"]);
  for (let count = 0; count < 20; count++) books.wait(20_000).spend("a", 0.1);
  expect([...restsOf(books.all)]).toEqual([["a", "a reached its spending limit of 10 usd in 1h"]]);
  books.wait(resumeAtMs(books.all[0]) - books.nowMs - 1);
  expect([books.sums.a, books.kinds]).toEqual([9, ["spend_limit", "spend_warning"]]);
  expect(books.wait(1).spend("a", 0.1).kinds).toEqual(["spend_warning"]);
  expect(books.wait(HOUR_MS).kinds).toEqual([]);
});

test("a limit that is added or widened counts the past, and one that is raised ends a rest at once", () => {
  const books = new Books({ a: ["x"] }).spend("a", 10).wait(2 * HOUR_MS);
  expect(books.configure({ a: ["x", 10] }).kinds).toEqual([]);
  expect(books.configure({ a: ["x", 10, 3 * HOUR_MS] }).kinds).toEqual(["spend_limit"]);
  expect(books.configure({ a: ["x", 10.5, 3 * HOUR_MS] }).kinds).toEqual(["spend_warning"]);
  expect(books.configure({}).kinds).toEqual([]);
  expect(books.configure({ a: ["y", 10, 3 * HOUR_MS] }).kinds).toEqual(["spend_limit"]);
});

test("a supervisor keeps what a child spent, when that is removed or reset", () => {
  const books = new Books({ s: ["s", 10], "s/a": ["a"], "s/b": ["b", 5] }).spend("s/a", 4).spend("s/b.2", 5);
  books.configure({ s: ["s", 10], "s/b": ["b", 5] });
  expect(books.put(afterReset(books.accounts, (path) => path === "s/b")).sums).toMatchObject({
    s: 9,
    "s/b": 0,
  });
});

test.for([
  ["renamed together", { c: ["y", 9], d: ["x", 9] }, { c: 2, d: 1 }],
  ["moved and edited", { "s/a": ["new", 9], "s/b": ["newer", 9] }, { "s/a": 1, "s/b": 2 }],
  ["renamed and edited", { a: ["x", 9], c: ["new", 9] }, { a: 1, c: 2 }],
  ["copied", { a: ["x", 9], b: ["y", 9], c: ["x", 9] }, { a: 1, b: 2, c: 0 }],
  ["replaced by others", { c: ["new", 9], d: ["newer", 9] }, { a: 1, b: 2, c: 0, d: 0 }],
])("the counts of children that are %s", ([, config, sums]) => {
  const books = new Books({ a: ["x", 9], b: ["y", 9] }).spend("a", 1).spend("b", 2);
  expect(books.configure(config).sums).toEqual(sums);
});

test("a renamed child takes along a meter that has no limit at its new path", () => {
  const books = new Books({ a: ["x", 9] }).spend("a", 9);
  expect(books.configure({ b: ["x", 9, HOUR_MS, null, "dollars"] }).kinds).toEqual([]);
  expect(books.configure({ b: ["x", 9] }).kinds).toEqual(["spend_limit"]);
});

test("a meter that is renamed keeps its count if the same sum feeds it, and counts it once", () => {
  const books = new Books({ a: ["x", 9, HOUR_MS, "cost"] }).spend("a", 9);
  for (const meter of ["dollars", "usd"]) {
    books.configure({ a: ["x", 9, HOUR_MS, "cost", meter] });
    expect(books.all).toMatchObject([{ meter, limit: { meter }, isReached: true }]);
    expect(books.sums).toEqual({ a: 9 });
  }
});

test("a report counts toward the limit whose meter differs from its own only in case", () => {
  const { budget } = new Books({ s: ["s", 9], "s/a": ["a"], "s/b": ["b", 9, HOUR_MS, null, "USD"] });
  expect(["USD", "Tokens"].map((meter) => meterMeant(budget, "s/a", meter))).toEqual(["usd", "Tokens"]);
  expect(["USD", "usd"].map((meter) => meterMeant(budget, "s/b", meter))).toEqual(["USD", "usd"]);
});

test("a child that comes after another has gone starts at 0, although it runs the same command", () => {
  const books = new Books({ a: ["x", 9] }).spend("a", 9).configure({});
  expect(books.configure({ b: ["x", 9] }).sums.b).toBe(0);
});

test("a limit that has run for an hour with no report is a problem, until there is one", () => {
  const books = new Books({ a: ["x", 9] });
  const run = (ms) => books.put([withRunning(books.all[0], ms)]).kinds;
  expect(books.wait(2 * HOUR_MS).kinds).toEqual([]);
  expect([run(UNREPORTED_AFTER_MS - 1), run(1)]).toEqual([[], ["spend_unreported"]]);
  expect(books.spend("a", 0).kinds).toEqual([]);
  expect(run(UNREPORTED_AFTER_MS)).toEqual([]);
  books.configure({ a: ["x", 9, HOUR_MS, "cost"] });
  expect(run(UNREPORTED_AFTER_MS)).toEqual(["spend_unreported"]);
});

test("only accounts with no limit are ever dropped, the stalest first", () => {
  const books = new Books({ a: ["x", 9] }).spend("a", 1);
  for (let count = 0; count <= MAX_UNLIMITED; count++) {
    books.nowMs += 1;
    books.spend(`child${count}`, 1);
  }
  expect(surplusOf(books.accounts, books.nowMs).map(({ path }) => path)).toEqual(["child0"]);
  expect(surplusOf(books.accounts, books.nowMs + 36 * 24 * HOUR_MS)).toHaveLength(MAX_UNLIMITED + 1);
});

test("thousands of children that are renamed at once each keep their own count", () => {
  const configOf = (prefix) =>
    Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [`${prefix}${n}`, [`x${n}`, 9]]));
  const { sums } = new Books(configOf("old")).spend("old4321", 2).configure(configOf("new"));
  expect([Object.keys(sums).length, sums.new4321, sums.new4320]).toEqual([5000, 2, 0]);
});
