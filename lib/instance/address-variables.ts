import { tlsVariables } from "../access/tls.ts";
import { addressOf, addressVariable, baseAddressOf, type Endpoints, SERVICE_NAMES } from "./endpoints.ts";
import { formatPeers, PEERS_VARIABLE } from "./remote.ts";

/** The variables that tell a child where the services are, and how to reach them. */
export function addressVariables(endpoints: Endpoints): Record<string, string> {
  const bases = Object.fromEntries(SERVICE_NAMES.map((name) => [name, baseAddressOf(endpoints, name)]));
  return {
    HEARTWOOD_ADDRESS: addressOf(endpoints, "gateway", "http"),
    ...Object.fromEntries(SERVICE_NAMES.map((name) => [addressVariable(name), addressOf(endpoints, name)])),
    ...(endpoints.peers && { [PEERS_VARIABLE]: formatPeers(bases) }),
    ...tlsVariables(endpoints.tls),
  };
}
