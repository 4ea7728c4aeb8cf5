import type { Environment } from "../../../lib/config/environment.ts";
import { spellingIn } from "../../../lib/config/variables.ts";

const PROXY_VARIABLE = /^(https?|all|grpc)_proxy$/i;
const LOCALHOST_ADDRESSES = ["127.0.0.1", "::1"];

function withHosts(list: string, hosts: readonly string[]): string {
  // Most clients take "*" for every host only while it stands alone.
  if (list.trim() === "*") return list;
  const listed = list.split(",").map((entry) => entry.trim());
  return [list, ...new Set(hosts.filter((host) => !listed.includes(host)))].filter(Boolean).join(",");
}

/**
 * The variables that keep requests to these hosts away from the proxy that `env` names. With no proxy there are
 * none: on Windows and macOS, a `no_proxy` alone makes Python ignore the system's proxy settings.
 */
export function proxyExemptions(env: Environment, ownHosts: readonly string[]): Environment {
  if (!Object.keys(env).some((name) => PROXY_VARIABLE.test(name) && env[name] !== "")) return {};
  const hosts = ownHosts.flatMap((host) => (LOCALHOST_ADDRESSES.includes(host) ? [host, "localhost"] : host));
  const lower = spellingIn(env, "no_proxy");
  const upper = spellingIn({ [lower]: "", ...env }, "NO_PROXY");
  // Clients read either spelling, so a spelling that we add starts with the hosts that the other one lists.
  return {
    [lower]: withHosts(env[lower] || env[upper] || "", hosts),
    [upper]: withHosts(env[upper] || env[lower] || "", hosts),
    // gRPC's libraries read this one in place of the others.
    ...(env.no_grpc_proxy !== undefined && { no_grpc_proxy: withHosts(env.no_grpc_proxy, hosts) }),
  };
}
