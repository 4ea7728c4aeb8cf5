import { once } from "node:events";
import { closeSync } from "node:fs";
import { createServer, isIP } from "node:net";
import { bothEndsOf, certifiedHost } from "../../../lib/access/tls.ts";
import type { TlsSettings } from "../../../lib/config/api.ts";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import {
  allPorts,
  DEFAULT_BASE_PORT,
  type Endpoints,
  hostOf,
  isLoopback,
  portOf,
  type ServiceName,
} from "../../../lib/instance/endpoints.ts";
import type { Sockets } from "../../../lib/os/os.ts";

const BASE_STEP = 20;
const BASES_TRIED = 200;

export interface PortRequest {
  readonly bind: string;
  readonly host?: string;
  readonly tls?: TlsSettings;
  /** From the command line or the config. */
  readonly fixed: number | null;
  /** Whether to leave the default ports to other instances. */
  readonly avoidsDefault?: boolean;
  /** Where this state folder last listened, and which of its services are still there. */
  readonly last: { readonly endpoints: Endpoints; readonly alive: readonly ServiceName[] } | undefined;
  /** With it, the chosen ports stay bound, so that no other program can take one before its service starts. */
  readonly sockets?: Sockets;
}

export interface Chosen {
  readonly endpoints: Endpoints;
  /** The descriptor of each port that stays bound. The caller owns them. */
  readonly ports: ReadonlyMap<number, number>;
  readonly notice?: string;
}

/** Windows refuses, with EACCES, the ranges that Hyper-V and WSL reserve anew at each boot. */
const REFUSALS: Readonly<Record<string, string>> = {
  EADDRINUSE: "is in use",
  EACCES: "is reserved by the system",
};

/** Throws if the port cannot be had. Resolves to its descriptor if it stays bound. */
async function bindPort({ bind: host, sockets }: PortRequest, port: number): Promise<number | undefined> {
  // A name, or an address with a zone, is left for Node.js to resolve.
  if (sockets && isIP(host) && !host.includes("%")) return sockets.listen({ host, port }, []);
  const server = createServer();
  await once(server.listen(port, host), "listening");
  await once(server.close(), "close");
  return undefined;
}

/** Binds the ports of this base, or says which of them cannot be had, and why. */
async function bindBase(request: PortRequest, basePort: number): Promise<Chosen | string> {
  const { bind, last } = request;
  const endpoints = { bind, basePort };
  const ours = (last?.alive ?? []).flatMap((name) =>
    last ? [portOf(last.endpoints, name, "grpc"), portOf(last.endpoints, name, "http")] : [],
  );
  const ports = new Map<number, number>();
  for (const port of allPorts(endpoints).filter((each) => !ours.includes(each))) {
    try {
      const fd = await bindPort(request, port);
      if (fd !== undefined) ports.set(port, fd);
    } catch (error) {
      for (const fd of ports.values()) closeSync(fd);
      const refusal = REFUSALS[codeOf(error) ?? ""];
      if (refusal) return `port ${port} ${refusal}`;
      throw new Error(`port ${port} of ${bind} cannot be opened: ${codeOf(error)}`);
    }
  }
  return { endpoints, ports };
}

/**
 * Chooses the base port. One that the user set must be free. Otherwise it tries the last one used, or the default if
 * there is none, and then looks for any that is free.
 */
async function chooseBase(request: PortRequest): Promise<Chosen> {
  const { fixed, last } = request;
  const preferred = fixed ?? last?.endpoints.basePort ?? (request.avoidsDefault ? null : DEFAULT_BASE_PORT);
  const taken = preferred === null ? undefined : await bindBase(request, preferred);
  if (typeof taken === "object") return taken;
  if (fixed !== null)
    throw new Error(`${taken}, and base port ${fixed} needs it; choose another with --port or api.port`);
  // Instances that start together would all pick the same next base, so each begins somewhere else.
  const first = process.pid % BASES_TRIED;
  for (let tried = 0; tried < BASES_TRIED; tried++) {
    const basePort = DEFAULT_BASE_PORT + (1 + ((first + tried) % BASES_TRIED)) * BASE_STEP;
    const other = await bindBase(request, basePort);
    if (typeof other === "object")
      return { ...other, notice: taken && `${taken}, so the base port is ${basePort}` };
  }
  throw new Error("no free base port was found; choose one with --port or api.port");
}

/** Returns a name for this machine that the certificate covers, since every client checks the host that it calls. */
function certified(request: PortRequest, { cert }: TlsSettings): string {
  const host = hostOf(request);
  try {
    return certifiedHost(cert, request.host === undefined && isLoopback(host) ? [host, "localhost"] : [host]);
  } catch (error) {
    throw new Error(
      `${messageOf(error)}, where Heartwood's own services call each other; add that to it, or set api.host to a name of this machine that it has`,
    );
  }
}

export async function chooseEndpoints(request: PortRequest): Promise<Chosen> {
  const { host, tls } = request;
  const reach = tls ? { host: certified(request, tls), ...bothEndsOf(tls) } : { host };
  const chosen = await chooseBase(request);
  return { ...chosen, endpoints: { ...chosen.endpoints, ...reach } };
}
