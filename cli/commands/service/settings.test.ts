import { expect, test } from "vitest";
import { addressVariables } from "../../../lib/instance/address-variables.ts";
import { addressOf, gatewayUrl } from "../../../lib/instance/endpoints.ts";
import { Authority } from "../../../test/support/certificates.ts";
import { parentsVariables } from "./inherited.ts";
import { endpointsFor, secretFor } from "./settings.ts";

test("a flag goes before a variable, and that before the config", () => {
  const env = { HEARTWOOD_PEERS: "supervisor=a:8000, gateway=b pool-manager=[::1]:9000" };
  const api = { bind: "0.0.0.0", port: 7800, insecure: true };
  const endpoints = endpointsFor("supervisor", { peer: ["gateway=c"] }, env, api);
  expect(endpoints).toMatchObject({ bind: "0.0.0.0", basePort: 8000 });
  expect(["gateway", "pool-manager", "restart-manager"].map((name) => addressOf(endpoints, name))).toEqual([
    "c:7805",
    "[::1]:9004",
    "a:8003",
  ]);
  // Behind a forwarded port, it listens at one base and is reached at another.
  const forwarded = endpointsFor("supervisor", { port: 7700 }, env, api);
  expect([forwarded.basePort, addressOf(forwarded, "supervisor")]).toEqual([7700, "a:8001"]);
});

test("what could not work, or would be open, is refused with the cause", (context) => {
  const { cert, key, ca } = new Authority(context).issue(["edge"]);
  const tls = { tlsCert: cert, tlsKey: key, tlsCa: ca, peer: ["gateway=edge"] };
  expect(endpointsFor("gateway", { ...tls, bind: "0.0.0.0" }, {}).serverTls).toEqual({ cert, key, ca });
  expect(endpointsFor("gateway", { ...tls, tlsMutual: false }, {}).serverTls).toEqual({ cert, key });
  for (const [flags, env, problem] of [
    [{ bind: "0.0.0.0" }, {}, "0.0.0.0 is beyond loopback"],
    [{ bind: "0.0.0.0" }, { HEARTWOOD_INSECURE: "false" }, "0.0.0.0 is beyond loopback"],
    [{ bind: "0.0.0.0" }, { HEARTWOOD_INSECURE: "maybe" }, "must be true or false"],
    [{ peer: ["supervisor=far"] }, {}, "far is beyond loopback"],
    [{ bind: "edge" }, {}, "--bind must be an IP address"],
    [{ peer: ["gatway=a"] }, {}, 'the peer "gatway" is none of'],
    [{ peer: ["gateway=a:99999"] }, {}, "a peer must be NAME=HOST"],
    [{ peer: ["a"] }, {}, "a peer must be NAME=HOST"],
    [{ tlsCa: ca }, {}, "TLS needs both --tls-cert and --tls-key"],
    [{ ...tls, tlsKey: cert }, {}, "holds no private key"],
    [{ ...tls, insecure: true }, {}, "--insecure cannot be given with TLS"],
    [{ ...tls, peer: ["gateway=other"] }, {}, "is for DNS:edge, not for other"],
  ])
    expect(() => endpointsFor("gateway", flags, env)).toThrow(problem);
  expect(() => secretFor({}, { HEARTWOOD_SECRET: "" })).toThrow("at least 16 characters");
  expect(() => secretFor({ secretFile: `${ca}.gone` }, {})).toThrow("it does not exist");
});

test("what a parent Heartwood says of itself is told from what the user has set", () => {
  const own = { HEARTWOOD_SOCKET: "s", HEARTWOOD_PEERS: "gateway=own", HEARTWOOD_TLS_CA: "own.pem" };
  const under = (parent) => {
    const endpoints = { bind: "127.0.0.1", basePort: 7700, ...parent };
    const child = { HEARTWOOD_PATH: "inner", HEARTWOOD_PING_URL: `${gatewayUrl(endpoints)}/ping/x` };
    return parentsVariables({ ...own, ...child, ...addressVariables(endpoints) }).join(" ");
  };
  expect(parentsVariables(own)).toEqual([]);
  expect(under({})).toBe("HEARTWOOD_SOCKET");
  expect(under({ peers: {}, tls: { ca: "ca.pem", cert: "cert.pem" } })).toBe(
    "HEARTWOOD_SOCKET HEARTWOOD_PEERS HEARTWOOD_TLS_CA HEARTWOOD_TLS_CERT",
  );
});
