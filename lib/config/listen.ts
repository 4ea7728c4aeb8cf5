// The addresses of `listen`. A resolved config has each as text: host:port with an IP address, or a socket's path.
import { isIPv4, isIPv6 } from "node:net";
import { hostAndPort } from "../instance/endpoints.ts";
import type { SocketAddress } from "../os/sockets.ts";
import { isSocketPath, resolveIn } from "./paths.ts";
import { listOf, parseAddress, refined, scalar, type Type } from "./values.ts";

/** They are descriptors 3 to 8. A shell can name none above 9, and a child with `limits` needs that one to start. */
const MAX_ADDRESSES = 6;

function normalised(value: unknown): string | undefined {
  const text = typeof value === "string" || typeof value === "number" ? String(value) : "";
  if (isSocketPath(text)) return /^~|^\w+:|\$\{|\p{Cc}|\/$/u.test(text) ? undefined : text;
  const address = parseAddress(text);
  if (!address) return undefined;
  const { host, port } = address;
  if (host === null || host.toLowerCase() === "localhost") return `127.0.0.1:${port}`;
  if (isIPv6(host)) return `${new URL(`http://[${host}]`).hostname}:${port}`;
  return isIPv4(host) ? `${host}:${port}` : undefined;
}

export const listenAddresses: Type<readonly string[]> = refined(
  listOf(
    scalar("a port, an IP address and port as in 0.0.0.0:8080 or [::]:8080, or a socket's path", normalised, {
      type: ["integer", "string"],
      isFilled: true,
    }),
  ),
  (addresses) => addresses.length <= MAX_ADDRESSES,
  `takes at most ${MAX_ADDRESSES} addresses`,
);

/** `folder` is where a relative path starts. */
export function socketAddressOf(folder: string, text: string): SocketAddress {
  const address = isSocketPath(text) ? undefined : parseAddress(text);
  return address?.host ? { host: address.host, port: address.port } : { path: resolveIn(folder, text) };
}

export function describeAddress(address: SocketAddress): string {
  return "path" in address ? address.path : hostAndPort(address.host, address.port);
}

/** The port that becomes `PORT`. A run that an earlier version stored has no `listen`. */
export function firstPortOf(listen: readonly string[] = []): number | undefined {
  return listen.flatMap((text) => (isSocketPath(text) ? [] : (parseAddress(text)?.port ?? [])))[0];
}

/** Whether a socket at the first address takes the connections that are made to the second. */
export function covers(wide: SocketAddress, narrow: SocketAddress): boolean {
  if ("path" in wide || "path" in narrow) return describeAddress(wide) === describeAddress(narrow);
  const { host, port } = wide;
  return (
    port === narrow.port &&
    (host === narrow.host || host === "::" || (host === "0.0.0.0" && isIPv4(narrow.host)))
  );
}

export function overlap(one: SocketAddress, other: SocketAddress): boolean {
  return covers(one, other) || covers(other, one);
}
