import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { seedsFrom } from "./random.ts";
import { World } from "./world.ts";

const USUAL_SEEDS = 300;
const SHOWN_LINES = 40;
/** These have each found a fault that the usual ones miss. */
const RARE_SEEDS = [
  981, 1253, 1468, 2554, 2836, 6246, 20616, 30458, 32669, 36609, 36691, 40412, 57422, 83570,
];
const seeds = [
  ...seedsFrom("HEARTWOOD_SIM_SEEDS", USUAL_SEEDS),
  ...(process.env.HEARTWOOD_SIM_SEEDS ? [] : RARE_SEEDS),
];

test(`${seeds.length} stormy worlds keep every promise, converge, and have what is wrong in them listed`, {
  timeout: 120_000 + 500 * seeds.length,
}, async () => {
  const counts = new Map();
  for (const seed of seeds) {
    const world = new World(seed, counts);
    try {
      world.run();
    } catch (cause) {
      const log = seeds.length === 1 ? world.log : world.log.slice(-SHOWN_LINES);
      const replay = `HEARTWOOD_SIM_SEEDS=${seed} npx vitest run test/simulation`;
      throw new Error(`seed ${seed}: ${cause.message}\nFor its whole log: ${replay}\n${log.join("\n")}`, {
        cause,
      });
    }
    await nextTurn();
  }
  if (seeds.length < USUAL_SEEDS) return;
  // Passing would say little if the storms never led to these.
  for (const kind of [
    "silent",
    "not_ready",
    "cannot_start",
    "gave_up",
    "parked",
    "recovered",
    "notice",
    "granted",
    "converged",
    "clean exit",
    "halted roll",
    "two runs",
    "takeover",
    "start after rest",
    "start after self_restart",
    "failed replacement",
    "all clear",
    "spending rest",
    "spending release",
    ...[
      "service_down",
      "parked",
      "failed",
      "restarting",
      "blocked",
      "roll_halted",
      "replacement_failed",
      "outdated",
      "on_trial",
      "escalated",
    ].map((kind) => `named as ${kind}`),
  ])
    expect.soft(counts.get(kind), kind).toBeGreaterThan(20);
  expect(counts.get("deferred restart")).toBeGreaterThan(10);
  expect(counts.get("stalled")).toBeGreaterThan(10);
});

test("a seed replays exactly", () => {
  const [first, second] = [new World(7), new World(7)];
  first.run();
  second.run();
  expect(first.log.length).toBeGreaterThan(100);
  expect(second.log).toEqual(first.log);
});
