import { expect, test } from "vitest";
import { refusalOf } from "./guard.ts";

test.each([
  ["127.0.0.1", "127.0.0.1:7700", {}, true],
  ["127.0.0.1", "LOCALHOST.:9000", {}, true],
  ["::1", "[::1]:7700", { origin: "http://[::1]:7700" }, true],
  ["127.0.0.1", "rebound.example:7700", { hasToken: true }, false],
  ["127.0.0.1", "127.0.0.1.rebound.example", {}, false],
  ["127.0.0.1", "rebound.example@localhost", {}, false],
  ["127.0.0.1", undefined, {}, false],
  ["127.0.0.1", "localhost:7700", { origin: "http://localhost:3000" }, false],
  ["127.0.0.1", "localhost:7700", { origin: "null" }, false],
  ["0.0.0.0", "192.0.2.7:7700", {}, true],
  ["0.0.0.0", "gateway:7700", {}, true],
  ["0.0.0.0", "box.lan.example:7700", {}, true],
  ["0.0.0.0", "rebound.example:7700", { origin: "http://rebound.example:7700" }, false],
  ["0.0.0.0", "alias.example", { hasToken: true, origin: "https://alias.example" }, true],
  ["0.0.0.0", "192.0.2.7:7700", { hasToken: true, origin: "https://other.example" }, false],
])("bound to %s, Host %s with %o passes: %s", (bind, host, more, passes) => {
  const refusal = refusalOf({ bind, hostname: "Box.lan.example" }, { host, hasToken: false, ...more });
  expect(refusal === undefined).toBe(passes);
});
