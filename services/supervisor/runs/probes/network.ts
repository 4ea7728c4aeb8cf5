// The probes that connect to something. Each rejects with what is wrong, and none goes through a proxy.

import { get as httpGet } from "node:http";
import { get as httpsGet } from "node:https";
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { MAX_TIMER_MS } from "../../../../lib/async/wait.ts";
import { isHttpUrl, parseAddress } from "../../../../lib/config/values.ts";
import { hostAndPort, isLoopback } from "../../../../lib/instance/endpoints.ts";
import { VERSION } from "../../../../lib/instance/installation.ts";
import { Peer } from "../../../../lib/rpc/client.ts";
import { HEALTH_SERVICE, SERVING } from "../../../../lib/rpc/health.ts";

const BODY_MS = 100;
const MAX_HEADER_BYTES = 1024 ** 2;
/** Names for this machine, on which a server may have taken either loopback address. */
const THIS_MACHINE = /^((.+\.)?localhost\.?|0\.0\.0\.0|::)$/i;

export type NetworkKind = "tcp" | "http" | "grpc";

interface Address {
  readonly host: string;
  readonly port: number;
}

/** Gives a connection that the probed run has accepted, where another run might accept an ordinary one. */
export type ConnectToRun = (address: Address) => Promise<Socket | undefined>;

/** Something answered, so there is no other address to try. */
class BadAnswer extends Error {}

function addressOf(kind: NetworkKind, target: string): Address {
  if (kind === "http") {
    if (!isHttpUrl(target)) throw new Error("it is not an http or https URL");
    const { hostname, port, protocol } = new URL(target);
    return {
      host: hostname.replace(/^\[|\]$/g, ""),
      port: Number(port || (protocol === "https:" ? 443 : 80)),
    };
  }
  const address = parseAddress(kind === "grpc" ? (target.split("/")[0] ?? "") : target);
  if (!address) throw new Error("it is not a port or host:port");
  return { host: address.host ?? "localhost", port: address.port };
}

function tcp({ host, port }: Address, _: string, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const socket = connect({ host, port, signal }).on("error", reject);
    socket.on("connect", () => {
      // When nothing listens and the system picks that very port for our end, TCP connects the socket to itself.
      if (socket.localPort === port && socket.localAddress === socket.remoteAddress) {
        socket.resetAndDestroy();
        reject(new Error("ECONNREFUSED"));
      } else {
        socket.destroy();
        resolve();
      }
    });
  });
}

function http({ host }: Address, target: string, signal: AbortSignal, socket?: Socket): Promise<void> {
  const url = new URL(target);
  // A server's certificate is for its public name, or self-signed, and nobody can stand between us on loopback.
  const trust = isIP(host) !== 0 && isLoopback(host) && { rejectUnauthorized: false };
  const over = (socket: Socket): Socket =>
    url.protocol === "https:" ? connectTls({ socket, host, ...trust }) : socket;
  const options = {
    signal,
    ...(socket ? { createConnection: () => over(socket) } : { agent: false }),
    hostname: host,
    headers: { Host: url.host, Accept: "*/*", "User-Agent": `heartwood/${VERSION}` },
    // Only the status matters, so it is read as leniently as curl or a browser would.
    insecureHTTPParser: true,
    maxHeaderSize: MAX_HEADER_BYTES,
    ...trust,
  };
  return new Promise((resolve, reject) => {
    let answered = false;
    (url.protocol === "https:" ? httpsGet : httpGet)(url, options, (response) => {
      answered = true;
      const { statusCode = 0 } = response;
      // A short body is read to its end, so that the server sees no broken pipe. A stream never ends.
      const timer = setTimeout(() => response.destroy(), BODY_MS);
      response
        .on("error", () => {})
        .on("close", () => {
          clearTimeout(timer);
          if (statusCode < 400) resolve();
          else reject(new BadAnswer(`it answered ${statusCode}`));
        })
        .resume();
    }).on("error", (error) => answered || reject(error));
  });
}

async function grpc({ host, port }: Address, target: string, signal: AbortSignal): Promise<void> {
  const [, service = ""] = target.split("/");
  const peer = new Peer({ name: "the child", address: hostAndPort(host, port) });
  try {
    const { status } = await peer
      .client(HEALTH_SERVICE)
      .check({ service }, { signal, deadlineMs: MAX_TIMER_MS });
    if (status !== SERVING) throw new BadAnswer("it is not serving");
  } finally {
    peer.close();
  }
}

/** `target` has its variables filled in. */
export async function tryNetwork(
  kind: NetworkKind,
  target: string,
  signal: AbortSignal,
  connectToRun?: ConnectToRun,
): Promise<void> {
  const address = addressOf(kind, target);
  const at = async (host: string): Promise<void> => {
    const there = { ...address, host };
    if (kind === "http") return http(there, target, signal, await connectToRun?.(there));
    return { tcp, grpc }[kind](there, target, signal);
  };
  if (!THIS_MACHINE.test(address.host)) return at(address.host);
  try {
    await at("127.0.0.1");
  } catch (first) {
    if (first instanceof BadAnswer || signal.aborted) throw first;
    await at("::1").catch((second) => Promise.reject(second instanceof BadAnswer ? second : first));
  }
}

/** The port that a probe connects to, if that is on this machine. */
export function localPortOf(kind: NetworkKind, target: string): number | undefined {
  const { host, port } = addressOf(kind, target);
  return THIS_MACHINE.test(host) || isLoopback(host) ? port : undefined;
}
