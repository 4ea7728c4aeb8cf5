import { randomInt } from "node:crypto";
import fc from "fast-check";

/** SEED repeats a run, and EFFORT multiplies the number of cases. */
export const SEED = Number(process.env.SEED ?? randomInt(2 ** 31));
const EFFORT = Number(process.env.EFFORT ?? 1);
export const TIMEOUT_MS = 120_000 * EFFORT;

/** Cases that change a running instance are not shrunk, since a second try would meet another state. */
export function forAll(arbitrary, cases, check, { shrink = true } = {}) {
  return fc.assert(
    fc.asyncProperty(arbitrary, async (value) => void (await check(value))),
    {
      seed: SEED,
      numRuns: Math.ceil(cases * EFFORT),
      endOnFailure: !shrink,
      includeErrorInReport: true,
    },
  );
}

/** Text that tends to break programs. None of it names a program, a host or a file. */
export const awkwardText = fc.oneof(
  fc.constantFrom(
    ...["", " ", "\0", "\n", "%", "%s", "'", '"', "\\", "*", "#", "${", "${X}", "\u001b[2J", "é", "😀"],
    ...["__proto__", "constructor", "toString", "null", "{}", "[", "NaN", "-1", "0", "1", "1e999", "1.5"],
    ...["9".repeat(30), "x".repeat(300), "é".repeat(5000)],
  ),
  fc.string({ unit: "binary", maxLength: 12 }).map((text) => `~${text.replace(/[:/]/g, "")}`),
);

/** The bytes with a few of them changed, or cut short. */
export function damaged(bytes) {
  const change = fc.tuple(fc.nat(), fc.nat(255));
  return fc
    .tuple(bytes, fc.array(change, { maxLength: 3 }), fc.option(fc.nat(), { freq: 2 }))
    .map(([whole, changes, cut]) => {
      const copy = Buffer.from(whole);
      for (const [at, value] of changes) copy[at % copy.length] = value;
      return copy.subarray(0, cut === null ? undefined : cut % (copy.length + 1));
    });
}

/** What a bug sounds like when it is passed on as an error's message. */
export const BUG =
  /Cannot read prop|is not a function|is not iterable|call stack|\[object Object\]|Invalid time value/;

/** Text made of these pieces, in any order. */
export function soupOf(pieces, maxLength = 8) {
  return fc.array(fc.constantFrom(...pieces), { maxLength }).map((parts) => parts.join(""));
}
