import { expect, test } from "vitest";
import { formatAmount, numberOf, parseUnits, reportProblem, unitsOf } from "./amount.ts";

test("many small amounts add up exactly", () => {
  expect(numberOf(unitsOf(0.1) + unitsOf(0.2))).toBe(0.3);
  expect(unitsOf(0.1 + 0.2)).toBe(unitsOf("0.3"));
  expect(unitsOf(1.5e-7) * 10_000_000n).toBe(unitsOf("1.5"));
  expect([".03", "3e-2", "0.030", "30E-3"].map(parseUnits)).toEqual(Array(4).fill(unitsOf(0.03)));
});

test.for([
  -1,
  "-0.5",
  Number.NaN,
  "NaN",
  Number.POSITIVE_INFINITY,
  1e13,
  "1e999",
  "",
  ".",
  "0x10",
  "1,5",
  " 1",
  "9".repeat(500),
])("the amount %s is refused", (amount) =>
  expect(reportProblem("usd", amount, "")).toMatch(/from 0 to 1e12/),
);

test("a meter's name and an id are bounded", () => {
  expect(reportProblem("tokens.in", 0, "a".repeat(200))).toBeUndefined();
  expect(reportProblem("a b", 1, "")).toMatch(/meter's name/);
  expect(reportProblem("usd", 1, "a".repeat(201))).toMatch(/200 characters/);
});

test("amounts are shown with no noise", () => {
  expect([0, 0.00031234, 19.98, 2e6, 1234.56789].map(formatAmount)).toEqual([
    "0",
    "0.0003123",
    "19.98",
    "2,000,000",
    "1,234.5679",
  ]);
});
