import { expect, test } from "vitest";
import { fillSinks } from "./incidents.ts";
import { describeProblem, resolveConfig } from "./resolve.ts";

const resolved = (sinks, rest = {}) =>
  resolveConfig({ worker_pools: { fixers: {} }, incidents: { sinks }, ...rest }, "/nowhere");
const hook = "http://127.0.0.1/hook";

test.each([
  [[{}], "incidents.sinks[0] must have either `webhook` or `pool`"],
  [[{ webhook: hook, pool: "fixers" }], "incidents.sinks[0] must have either `webhook` or `pool`"],
  [[{ webhook: "ftp://x" }], "incidents.sinks[0].webhook must be a URL such as https://example.org/hook"],
  [[{ webhook: hook, task: "fix" }], "incidents.sinks[0].task belongs to a sink with `pool`"],
  [[{ pool: "fixers", secret: "x" }], "incidents.sinks[0].secret belongs to a sink with `webhook`"],
  [[{ pool: "fixer" }], 'incidents.sinks[0].pool "fixer" is not in worker_pools; did you mean fixers?'],
  [[{ pool: "fixers" }, { pool: "fixers", task: "incident" }], "incidents.sinks[1] repeats an earlier sink"],
])("%j is refused", (sinks, message) => {
  expect(resolved(sinks).problems.map(describeProblem)).toEqual([message]);
});

test("a webhook is filled in from the top-level environment, and the config keeps no value", () => {
  const { config } = resolved([{ webhook: "${URL}/hook", secret: "${KEY}" }], {
    env: { URL: "http://${HOST}" },
    env_file: "written-later.env",
  });
  expect(fillSinks(config, { HOST: "127.0.0.1", KEY: "k3y" })).toMatchObject([
    { filled: { url: hook, secret: "k3y" }, problems: [] },
  ]);
  expect(JSON.stringify(config.incidents)).not.toMatch(/k3y|127/);
});

test("a value that is unset or unusable is named by its key, and never quoted", () => {
  const { config } = resolved([{ webhook: "${URL}", secret: "${KEY}" }]);
  const problems = (env) => fillSinks(config, env)[0].problems.map(describeProblem);
  expect(problems({ URL: hook })).toEqual([
    expect.stringMatching(/^incidents.sinks\[0\].secret cannot be filled in: \$\{KEY\} is not set/),
  ]);
  expect(problems({ URL: "private", KEY: "" })).toEqual([
    "incidents.sinks[0].webhook is not an http or https URL once its variables are filled in",
    "incidents.sinks[0].secret is empty once its variables are filled in",
  ]);
});
