import { attempt } from "../../../lib/errors.ts";
import { addressOf } from "../../../lib/instance/endpoints.ts";
import { PEERS_VARIABLE, parsePeers } from "../../../lib/instance/remote.ts";

function leadsToParent(env: NodeJS.ProcessEnv): boolean {
  const peers = attempt(() => parsePeers(env[PEERS_VARIABLE] ?? ""));
  const gateway = peers?.gateway && addressOf({ bind: "", basePort: 0, peers }, "gateway", "http");
  return gateway !== undefined && gateway === env.HEARTWOOD_ADDRESS;
}

/**
 * The variables by which a Heartwood that runs this command as its child tells of itself. They have the
 * names of this command's own settings, and would have it take over that one's socket and join its peers.
 */
export function parentsVariables(env: NodeJS.ProcessEnv): string[] {
  if (env.HEARTWOOD_PATH === undefined) return [];
  const hasTls = env.HEARTWOOD_PING_URL?.startsWith("https:");
  return [
    "HEARTWOOD_SOCKET",
    ...(leadsToParent(env) ? [PEERS_VARIABLE] : []),
    ...(hasTls ? ["HEARTWOOD_TLS_CA", "HEARTWOOD_TLS_CERT", "HEARTWOOD_TLS_KEY"] : []),
  ].filter((name) => env[name] !== undefined);
}
