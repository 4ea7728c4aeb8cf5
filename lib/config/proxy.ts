// Which proxy a URL from the config is called through. The variables are read as curl reads them.
import { BlockList, isIP } from "node:net";
import type { Environment } from "./environment.ts";

const LOOPBACK = ["localhost", "127.0.0.0/8", "::1"];

function variable(env: Environment, name: string): string {
  return (env[name] || env[name.toUpperCase()] || "").trim();
}

function isInSubnet(host: string, subnet: string): boolean {
  const family = isIP(host) === 6 ? "ipv6" : "ipv4";
  const widest = family === "ipv6" ? 128 : 32;
  const [address = "", bits = String(widest)] = subnet.split("/");
  if (isIP(address) !== isIP(host) || !/^\d+$/.test(bits) || Number(bits) > widest) return false;
  const list = new BlockList();
  list.addSubnet(address, Number(bits), family);
  return list.check(host, family);
}

/** An entry of `no_proxy` is "*", a domain with all that is under it, an address or a subnet. It may name a port. */
function covers(entry: string, url: URL): boolean {
  const bare = (host: string): string => host.replace(/^\[|\]$|\.$/g, "");
  const [, name = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (port !== undefined && port !== (url.port || (url.protocol === "https:" ? "443" : "80"))) return false;
  if (name === "*") return true;
  const [host, domain] = [bare(url.hostname), bare(name).replace(/^\*?\./, "")];
  return isIP(host) ? isInSubnet(host, domain) : host === domain || host.endsWith(`.${domain}`);
}

/** The proxy's URL, which may hold a password. It is empty for a direct call, as one to a loopback address always is. */
export function proxyFor(target: string, env: Environment): string {
  if (!URL.canParse(target)) return "";
  const url = new URL(target);
  const proxy = variable(env, url.protocol === "https:" ? "https_proxy" : "http_proxy");
  const exempt = [
    ...LOOPBACK,
    ...(variable(env, "no_proxy")
      .toLowerCase()
      .match(/[^\s,]+/g) ?? []),
  ];
  if (proxy === "" || exempt.some((entry) => covers(entry, url))) return "";
  return proxy.includes("://") ? proxy : `http://${proxy}`;
}
