import { expect, test } from "vitest";
import { proxyFor } from "./proxy.ts";

test("each scheme has its own variable, and the lower-case one wins", () => {
  const env = { HTTP_PROXY: "plain:3128", https_proxy: "https://lower", HTTPS_PROXY: "http://upper" };
  expect(proxyFor("http://example.org/", env)).toBe("http://plain:3128");
  expect(proxyFor("https://example.org/", env)).toBe("https://lower");
  expect(proxyFor("https://example.org/", { http_proxy: "plain" })).toBe("");
});

test.each([
  ["", "localhost:9000", true],
  ["", "127.0.0.2", true],
  ["", "[::1]", true],
  ["*", "example.org", true],
  ["other.org, Example.org", "hooks.example.org", true],
  [".example.org", "example.org", true],
  ["*.example.org", "a.b.example.org.", true],
  ["example.org", "badexample.org", false],
  ["example.org:443", "example.org", true],
  ["example.org:8443", "example.org", false],
  ["10.0.0.0/8", "10.1.2.3", true],
  ["10.0.0.0/8,2.3,10.0.0.0/99,11.0.0.0/", "11.1.2.3", false],
  ["fd00::/8", "[fd00::5]", true],
  ["[fd00::5]:443", "[fd00::5]", true],
])("no_proxy=%s exempts %s: %s", (no_proxy, host, isDirect) => {
  expect(proxyFor(`https://${host}/hook`, { https_proxy: "http://proxy", no_proxy }) === "").toBe(isDirect);
});
