import { expect, test } from "vitest";
import { proxyExemptions } from "./no-proxy.ts";

const PROXY = "http://proxy.invalid:3128";
const both = (list) => ({ no_proxy: list, NO_PROXY: list });

test.skipIf(process.platform === "win32").for([
  [{}, {}],
  [{ http_proxy: "", no_proxy: "a" }, {}],
  [{ http_proxy: PROXY }, both("own")],
  [{ HTTPS_PROXY: PROXY, NO_PROXY: ".corp" }, both(".corp,own")],
  [{ All_Proxy: PROXY, no_proxy: "a, own" }, both("a, own")],
  [{ http_proxy: PROXY, no_proxy: "*" }, both("*")],
  [
    { grpc_proxy: PROXY, no_proxy: "a", NO_PROXY: "b", no_grpc_proxy: "c" },
    { no_proxy: "a,own", NO_PROXY: "b,own", no_grpc_proxy: "c,own" },
  ],
])("%j gets %j", ([env, expected]) => {
  expect(proxyExemptions(env, ["own", "own"])).toEqual(expected);
});

test("the loopback address is exempt by its name too", () => {
  expect(proxyExemptions({ http_proxy: PROXY }, ["127.0.0.1"]).no_proxy).toBe("127.0.0.1,localhost");
});
