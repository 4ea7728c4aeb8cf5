import { isIP } from "node:net";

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

/** Where an instance listens. Every port follows from the base. */
export interface Endpoints {
  readonly bind: string;
  readonly basePort: number;
}

export function portOf(endpoints: Endpoints, service: ServiceName, protocol: Protocol): number {
  return endpoints.basePort + PORT_OFFSETS[service][protocol];
}

export function allPorts(endpoints: Endpoints): number[] {
  return SERVICE_NAMES.flatMap((name) => [portOf(endpoints, name, "grpc"), portOf(endpoints, name, "http")]);
}

export function hostAndPort(host: string, port: number): string {
  return isIP(host) === 6 ? `[${host}]:${port}` : `${host}:${port}`;
}

/** The host:port at which a client on this machine reaches the service. */
export function addressOf(endpoints: Endpoints, service: ServiceName, protocol: Protocol = "grpc"): string {
  const host = { "0.0.0.0": "127.0.0.1", "::": "::1" }[endpoints.bind] ?? endpoints.bind;
  return hostAndPort(host, portOf(endpoints, service, protocol));
}

export function isLoopback(host: string): boolean {
  return host === "localhost" || host === "::1" || (isIP(host) === 4 && host.startsWith("127."));
}

/** The variable that gives a child a service's gRPC address, such as HEARTWOOD_POOL_MANAGER_ADDRESS. */
export function addressVariable(service: ServiceName): string {
  return `HEARTWOOD_${service.toUpperCase().replaceAll("-", "_")}_ADDRESS`;
}
