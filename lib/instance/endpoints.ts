import { isIP } from "node:net";
import type { TlsFiles } from "../access/tls.ts";

export const DEFAULT_BASE_PORT = 7700;

const PORT_OFFSETS = {
  supervisor: { grpc: 1, http: 11 },
  "heartbeat-collector": { grpc: 2, http: 12 },
  "restart-manager": { grpc: 3, http: 13 },
  "pool-manager": { grpc: 4, http: 14 },
  gateway: { grpc: 5, http: 0 },
} as const;

export const MAX_BASE_PORT = 65535 - 14;

export type ServiceName = keyof typeof PORT_OFFSETS;
export type Protocol = "grpc" | "http";

export const SERVICE_NAMES = Object.keys(PORT_OFFSETS) as readonly ServiceName[];

/** Where a service is reached. Its ports follow from the base. */
export interface BaseAddress {
  readonly host: string;
  readonly basePort: number;
}

export type Peers = { readonly [Name in ServiceName]?: BaseAddress };

/** Where an instance listens, and how it is reached. Every port follows from a base. */
export interface Endpoints {
  readonly bind: string;
  readonly basePort: number;
  /** The name by which it is reached, if that does not follow from `bind`. */
  readonly host?: string;
  /** What its clients use. Without it, nothing is encrypted. */
  readonly tls?: TlsFiles;
  readonly serverTls?: TlsFiles;
  /** Set when the services run apart. One that it leaves out is on this host, at this base. */
  readonly peers?: Peers;
  /** The local socket, if it is not the state folder's. */
  readonly socket?: string;
}

/** The port that a service would open here. */
export function portOf(
  { basePort }: { readonly basePort: number },
  service: ServiceName,
  protocol: Protocol,
): number {
  return basePort + PORT_OFFSETS[service][protocol];
}

export function allPorts(endpoints: Endpoints): number[] {
  return SERVICE_NAMES.flatMap((name) => [portOf(endpoints, name, "grpc"), portOf(endpoints, name, "http")]);
}

export function hostAndPort(host: string, port: number): string {
  return isIP(host) === 6 ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Reads HOST:PORT, [IPV6]:PORT, or either half alone. */
export function splitAddress(text: string): { host: string | null; port: number | null } | undefined {
  const whole = text.trim().replace(/^\d+$/, ":$&");
  const match = /^(?:\[([\da-f:.]+)\]|([\w.-]*))(?::(\d{1,5}))?$/i.exec(whole);
  const port = match?.[3] === undefined ? null : Number(match[3]);
  if (!match || whole === "" || (port !== null && (port < 1 || port > 65535))) return undefined;
  return { host: match[1] ?? (match[2] || null), port };
}

/** The host at which a client on this machine reaches what listens on it. */
export function hostOf({ bind, host }: Pick<Endpoints, "bind" | "host">): string {
  return host ?? { "0.0.0.0": "127.0.0.1", "::": "::1" }[bind] ?? bind;
}

export function baseAddressOf(endpoints: Endpoints, service: ServiceName): BaseAddress {
  return endpoints.peers?.[service] ?? { host: hostOf(endpoints), basePort: endpoints.basePort };
}

/** The host:port at which a client on this machine reaches the service. */
export function addressOf(endpoints: Endpoints, service: ServiceName, protocol: Protocol = "grpc"): string {
  const base = baseAddressOf(endpoints, service);
  return hostAndPort(base.host, portOf(base, service, protocol));
}

/** What a Peer needs, besides a token, to reach the service. */
export function routeTo(
  endpoints: Endpoints,
  name: ServiceName,
): { name: string; address: string; tls?: TlsFiles } {
  return { name, address: addressOf(endpoints, name), tls: endpoints.tls };
}

/** Where the dashboard, the ping URLs and Connect begin. */
export function gatewayUrl(endpoints: Endpoints): string {
  return `${endpoints.tls ? "https" : "http"}://${addressOf(endpoints, "gateway", "http")}`;
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || (isIP(host) === 4 && host.startsWith("127."));
}

/** The variable that gives a child a service's gRPC address, such as HEARTWOOD_POOL_MANAGER_ADDRESS. */
export function addressVariable(service: ServiceName): string {
  return `HEARTWOOD_${service.toUpperCase().replaceAll("-", "_")}_ADDRESS`;
}
