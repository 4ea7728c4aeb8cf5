import { expect, test } from "vitest";
import { parse } from "yaml";
import { programRestartValues } from "./digest.ts";
import { describeProblem, resolveConfig } from "./resolve.ts";
import { programsOf } from "./types.ts";

const resolved = (text) => resolveConfig(parse(text), "/project");
const limit = "{usd: {max: 1, per: 1d}}";

test.for([
  ["children: {a: {command: x, spend: {usd: {max: 1}}}}", /spend.usd needs both max and per/],
  ["children: {a: {command: x, spend: {usd: {max: 0, per: 1d}}}}", /spend.usd.max must be a number/],
  ["children: {a: {command: x, spend: {usd: 20}}}", /spend.usd must be a map with keys such as max, per/],
  ["children: {a: {command: x, spend: {u/s: {max: 1, per: 1d}}}}", /not a valid name for a meter/],
  [`jobs: {j: {schedule: "0 7 * * *", spend: ${limit}}}`, /spend has no effect: with no command/],
  [
    `{worker_pools: {p: {exec: x}}, jobs: {j: {task: {pool: p, name: n}, spend: ${limit}}}}`,
    /spend has no effect on a job that submits/,
  ],
  ["worker_pools: {p: {spend: {usd: {max: 1, per: 1d, otel: cost}}}}", /otel has no effect/],
])("%s is refused", ([text, error]) => {
  expect(resolved(text).problems.map(describeProblem)).toEqual([expect.stringMatching(error)]);
});

test("a limit restarts a program only if it brings the exporter's variables, from however far above", () => {
  const valuesUnder = (spend) => {
    const { config } = resolved(
      `children: {top: {spend: ${spend}, children: {mid: {children: {a: {command: x}}}}}}`,
    );
    return programRestartValues(programsOf(config.root)[0]);
  };
  const fed = valuesUnder("{usd: {max: 1, per: 1d, otel: cost}}");
  expect(valuesUnder(limit)).toEqual(valuesUnder("{}"));
  expect(fed).not.toEqual(valuesUnder("{}"));
  expect(fed).toEqual(valuesUnder("{tokens: {max: 2, per: 1h, otel: tokens}}"));
});
