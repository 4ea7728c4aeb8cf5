import { createServer } from "node:net";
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
}

/** Windows refuses, with EACCES, the ranges that Hyper-V and WSL reserve anew at each boot. */
const REFUSALS: Readonly<Record<string, string>> = {
  EADDRINUSE: "is in use",
  EACCES: "is reserved by the system",
};

/** Why the port cannot be had, if it cannot. */
function refusalOf(host: string, port: number): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    const server = createServer().once("error", (error) => {
      const refusal = REFUSALS[codeOf(error) ?? ""];
      if (refusal) resolve(`port ${port} ${refusal}`);
      else reject(new Error(`port ${port} of ${host} cannot be opened: ${codeOf(error)}`));
    });
    server.listen(port, host, () => server.close(() => resolve(undefined)));
  });
}

/** Says which of the ports cannot be had, and why. */
async function takenPort(endpoints: Endpoints, { last }: PortRequest): Promise<string | undefined> {
  const ours = (last?.alive ?? []).flatMap((name) =>
    last ? [portOf(last.endpoints, name, "grpc"), portOf(last.endpoints, name, "http")] : [],
  );
  for (const port of allPorts(endpoints)) {
    const refusal = ours.includes(port) ? undefined : await refusalOf(endpoints.bind, port);
    if (refusal) return refusal;
  }
  return undefined;
}

/**
 * Chooses the base port. One that the user set must be free. Otherwise it tries the last one used, or the default if
 * there is none, and then looks for any that is free.
 */
async function chooseBase(request: PortRequest): Promise<{ endpoints: Endpoints; notice?: string }> {
  const { bind, fixed, last } = request;
  const preferred = fixed ?? last?.endpoints.basePort ?? (request.avoidsDefault ? null : DEFAULT_BASE_PORT);
  const taken = preferred === null ? undefined : await takenPort({ bind, basePort: preferred }, request);
  if (preferred !== null && taken === undefined) return { endpoints: { bind, basePort: preferred } };
  if (fixed !== null)
    throw new Error(`${taken}, and base port ${fixed} needs it; choose another with --port or api.port`);
  // Instances that start together would all pick the same next base, so each begins somewhere else.
  const first = process.pid % BASES_TRIED;
  for (let tried = 0; tried < BASES_TRIED; tried++) {
    const endpoints = {
      bind,
      basePort: DEFAULT_BASE_PORT + (1 + ((first + tried) % BASES_TRIED)) * BASE_STEP,
    };
    if ((await takenPort(endpoints, request)) === undefined) {
      return { endpoints, notice: taken && `${taken}, so the base port is ${endpoints.basePort}` };
    }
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

export async function chooseEndpoints(
  request: PortRequest,
): Promise<{ endpoints: Endpoints; notice?: string }> {
  const { host, tls } = request;
  const reach = tls ? { host: certified(request, tls), ...bothEndsOf(tls) } : { host };
  const { endpoints, notice } = await chooseBase(request);
  return { endpoints: { ...endpoints, ...reach }, notice };
}
