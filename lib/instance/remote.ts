// How a client with no state folder finds an instance: by an address, and by variables.
import { type TlsFiles, tlsIn } from "../access/tls.ts";
import {
  type BaseAddress,
  DEFAULT_BASE_PORT,
  type Endpoints,
  hostAndPort,
  MAX_BASE_PORT,
  type Peers,
  SERVICE_NAMES,
  splitAddress,
} from "./endpoints.ts";

export const PEERS_VARIABLE = "HEARTWOOD_PEERS";

function parseBaseAddress(text: string, usualPort: number): BaseAddress | undefined {
  const { host, port } = splitAddress(text) ?? {};
  const basePort = port ?? usualPort;
  return host && basePort <= MAX_BASE_PORT ? { host, basePort } : undefined;
}

/** Reads NAME=HOST or NAME=HOST:BASE entries, with commas or spaces between them. The last for a name counts. */
export function parsePeers(text: string, usualPort = DEFAULT_BASE_PORT): Peers {
  const entries = text.split(/[\s,]+/).filter(Boolean);
  return Object.fromEntries(
    entries.map((entry) => {
      const [, given, address = ""] = /^([^=]*)=(.*)$/.exec(entry) ?? [];
      const base = parseBaseAddress(address, usualPort);
      if (!base)
        throw new TypeError(
          `a peer must be NAME=HOST or NAME=HOST:BASE_PORT, such as gateway=10.0.0.5, not "${entry}"`,
        );
      const name = SERVICE_NAMES.find((known) => known === given);
      if (!name) throw new TypeError(`the peer "${given}" is none of ${SERVICE_NAMES.join(", ")}`);
      return [name, base];
    }),
  );
}

export function formatPeers(peers: Peers): string {
  return Object.entries(peers)
    .map(([name, { host, basePort }]) => `${name}=${hostAndPort(host, basePort)}`)
    .join(",");
}

/**
 * The instance at HOST:BASE_PORT, or undefined if that is not what `address` is. It is reached over TLS
 * if a file for that is named or the address begins with https://, unless it begins with http://.
 */
export function endpointsAt(
  address: string,
  env: NodeJS.ProcessEnv,
  given?: TlsFiles,
): Endpoints | undefined {
  const [, scheme, rest = ""] = /^(?:(https?):\/\/)?(.*?)\/?$/.exec(address.toLowerCase()) ?? [];
  const base = parseBaseAddress(rest, DEFAULT_BASE_PORT);
  if (!base) return undefined;
  const tls = tlsIn(scheme === "http" ? {} : env, given) ?? (scheme === "https" ? {} : undefined);
  // A child's variables tell of its own instance, and not of any other that it may call.
  const isOther = env.HEARTWOOD_PATH !== undefined && rest !== env.HEARTWOOD_ADDRESS?.toLowerCase();
  const peers = parsePeers(isOther ? "" : (env[PEERS_VARIABLE] ?? ""), base.basePort);
  return { bind: base.host, basePort: base.basePort, tls, peers };
}
