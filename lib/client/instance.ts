import { type TlsFiles, tlsIn, tlsVariables } from "../access/tls.ts";
import { type Endpoints, routeTo, type ServiceName } from "../instance/endpoints.ts";
import { endpointsAt } from "../instance/remote.ts";
import type { StateFolder } from "../instance/state-folder.ts";
import { Peer, type PeerOptions } from "../rpc/client.ts";

/** Where an instance is, and the token to call it with. */
export interface Target {
  readonly endpoints: Endpoints;
  readonly token: string | undefined;
  readonly renewToken?: PeerOptions["renewToken"];
  readonly pings?: PeerOptions["pings"];
}

/** What the user gave, which goes before the defaults. */
export interface Credentials {
  readonly token?: string;
  readonly tls?: TlsFiles;
}

/** Undefined if the address is not HOST or HOST:BASE_PORT. The default credentials are in the environment. */
export function targetAt(address: string, { token, tls }: Credentials): Target | undefined {
  const endpoints = endpointsAt(address, process.env, tls);
  return endpoints && { endpoints, token: token ?? process.env.HEARTWOOD_TOKEN };
}

/** Undefined if no instance has run in the folder. The default credentials are the instance's own. */
export function targetIn(folder: StateFolder, { token, tls }: Credentials): Target | undefined {
  const record = folder.readInstance();
  const endpoints = record && { ...record, tls: tlsIn(tlsVariables(record.tls), tls) };
  return endpoints && { endpoints, ...(token === undefined ? adminOf(folder) : { token }) };
}

/** The folder's admin token, which is read again when the secret has been replaced. */
export function adminOf(folder: StateFolder): Omit<Target, "endpoints"> {
  return { token: folder.adminToken(), renewToken: () => folder.adminToken() };
}

/** One Peer for each service of an instance, made when it is first asked for. */
export class InstanceClient {
  readonly endpoints: Endpoints;
  readonly peers = new Map<ServiceName, Peer>();
  readonly #options: Pick<PeerOptions, "token" | "renewToken" | "pings" | "onBreakerChange">;

  constructor(
    { endpoints, token, renewToken, pings }: Target,
    onBreakerChange?: PeerOptions["onBreakerChange"],
  ) {
    this.endpoints = endpoints;
    this.#options = { token, renewToken, pings, onBreakerChange };
  }

  peer(name: ServiceName): Peer {
    const peer = this.peers.get(name) ?? new Peer({ ...routeTo(this.endpoints, name), ...this.#options });
    this.peers.set(name, peer);
    return peer;
  }

  close(): void {
    for (const peer of this.peers.values()) peer.close();
  }
}
