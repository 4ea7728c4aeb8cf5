import { expect, test } from "vitest";
import { fillSinks } from "./incidents.ts";
import { describeProblem, resolveConfig } from "./resolve.ts";

const resolved = (sinks, rest = {}) =>
  resolveConfig({ worker_pools: { fixers: {} }, incidents: { sinks }, ...rest }, "/nowhere");
const hook = "http://127.0.0.1/hook";
const ONE_TYPE =
  "incidents.sinks[0] must have exactly one of `slack`, `discord`, `ntfy`, `telegram`, `webhook`, `command`, `pool`";

test.each([
  [[{}], ONE_TYPE],
  [[{ webhook: hook, pool: "fixers" }], ONE_TYPE],
  [[{ webhook: "ftp://x" }], "incidents.sinks[0].webhook must be a URL such as https://example.org/hook"],
  [[{ webhook: hook, task: "fix" }], "incidents.sinks[0].task belongs to a sink with `pool`"],
  [[{ pool: "fixers", secret: "x" }], "incidents.sinks[0].secret belongs to a sink with `webhook`"],
  [[{ pool: "fixer" }], 'incidents.sinks[0].pool "fixer" is not in worker_pools; did you mean fixers?'],
  [[{ pool: "fixers" }, { pool: "fixers", task: "incident" }], "incidents.sinks[1] repeats an earlier sink"],
  [[{ slack: hook, token: "t" }], "incidents.sinks[0].token belongs to a sink with `ntfy`"],
  [[{ slack: hook, timeout: 5 }], "incidents.sinks[0].timeout belongs to a sink with `command`"],
  [[{ command: "x", timeout: "6m" }], "incidents.sinks[0].timeout must be at most 5m"],
  [[{ telegram: { token: "1:a" } }], "incidents.sinks[0].telegram needs a `chat`"],
  [[{ discord: hook, owners: [] }], "incidents.sinks[0].owners is empty; leave it out to get every incident"],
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

test("the chat and command sinks are filled in, and a token that could change a request is refused", () => {
  const { config } = resolved([
    { ntfy: "${URL}", token: "${TOKEN}", owners: "team-db" },
    { telegram: { token: "${TOKEN}", chat: -100123, url: hook } },
    { command: ["./page.sh", "${TOKEN}"] },
  ]);
  expect(config.incidents.remindMs).toBe(4 * 3_600_000);
  expect(fillSinks(config, { URL: hook, TOKEN: "1:a" }).map(({ filled }) => filled)).toEqual([
    { kind: "ntfy", url: hook, token: "1:a", owners: ["team-db"] },
    { kind: "telegram", url: hook, token: "1:a", chat: "-100123", owners: [] },
    { kind: "command", command: ["./page.sh", "1:a"], timeoutMs: 30_000, owners: [] },
  ]);
  const problems = fillSinks(config, { URL: "http://127.0.0.1/", TOKEN: "a/b\n" }).flatMap(
    (sink) => sink.problems,
  );
  expect(problems.map(({ at }) => at.slice(2).join("."))).toEqual(["0.ntfy", "0.token", "1.telegram.token"]);
});
