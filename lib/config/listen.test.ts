import { beforeEach, expect, test } from "vitest";
import { loadText } from "../../test/support/config.ts";

beforeEach((context) => context.skip(process.platform === "win32", "Windows refuses `listen`"));

const load = (keys, others = {}) =>
  loadText(JSON.stringify({ children: { web: { command: "x", ...keys }, ...others } }));

test.each([
  [8080, ["127.0.0.1:8080"]],
  ["localhost:80", ["127.0.0.1:80"]],
  [
    ["0.0.0.0:80", "[0:0::1]:80", "run/a", "b.sock"],
    ["0.0.0.0:80", "[::1]:80", "run/a", "b.sock"],
  ],
])("listen: %j means %j", (listen, addresses) => {
  expect(load({ listen }).root.children[0]).toMatchObject({
    listen: addresses,
    ready: { kind: "listen", timeoutMs: 60_000 },
  });
});

test.each([
  { ready: { timeout: "5m" } },
  { ready: { tcp: 8080 }, replicas: 2 },
  { health: { http: "http://localhost:${PORT}/" }, replicas: 2 },
  { health: { command: "curl localhost:$PORT" } },
  { health: { command: "test -e alive" }, replicas: 2 },
  { health: { tcp: 8081 } },
  { health: { tcp: "db.internal:8080" } },
])("listen goes with %j", (keys) => {
  expect(load({ listen: 8080, ...keys })).toHaveProperty("root");
});

test.each([
  ...[0, 65536, true, "example.org:80", "127.0.0.1", "http://localhost:80/a", "~/a.sock"].map((listen) => [
    { listen },
    "must be a port",
  ]),
  [{ listen: [1, 2, 3, 4, 5, 6, 7] }, "at most 6"],
  [{ listen: `/${"a".repeat(110)}` }, "more than 103 bytes"],
  [{ listen: ["[::]:80", 80] }, "listen[1] overlaps an address that it already listens on"],
  [{ listen: 80, port: 81 }, "port cannot go with `listen`"],
  [{ listen: 80, ready: "exit" }, "does not apply to a set-up step"],
  [{ listen: 80, stdin: "attach" }, "does not apply with `stdin: attach`"],
  [{ listen: 80, health: { tcp: "${PORT}" } }, "health.tcp would always pass"],
  [
    { listen: "0.0.0.0:80", replicas: 2, ready: { grpc: "80/a.B" } },
    "ready.grpc cannot tell which run answers",
  ],
  [{ listen: 80, replicas: 2, ready: { command: "curl localhost:$PORT" } }, "ready.command cannot tell"],
])("%j is refused", (keys, message) => {
  expect(load(keys)).toEqual([expect.stringContaining(message)]);
});

test("a ${VAR} in it is filled in when the config is read", () => {
  expect(load({ listen: "0.0.0.0:${SURELY_NOT_SET:-80}" }).root.children[0].listen).toEqual(["0.0.0.0:80"]);
});

test("two children cannot have one address", () => {
  expect(load({ listen: "0.0.0.0:80" }, { api: { command: "x", listen: 80 } })).toEqual([
    expect.stringContaining("api.listen overlaps an address that web already listens on"),
  ]);
});
