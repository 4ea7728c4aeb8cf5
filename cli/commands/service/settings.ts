// What `heartwood service` is told. A flag goes before a variable, and a variable before the config's `api`.

import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { resolve } from "node:path";
import { bothEndsOf, certifiedHost, checkTls } from "../../../lib/access/tls.ts";
import type { ApiConfig, TlsSettings } from "../../../lib/config/api.ts";
import { codeOf, messageOf } from "../../../lib/errors.ts";
import {
  DEFAULT_BASE_PORT,
  type Endpoints,
  hostOf,
  isLoopback,
  type ServiceName,
} from "../../../lib/instance/endpoints.ts";
import { PEERS_VARIABLE, parsePeers } from "../../../lib/instance/remote.ts";
import { SHORTEST_SECRET } from "../../../lib/instance/state-folder.ts";

/** The flags, with the variables that stand in for them already applied. */
export interface ServiceFlags {
  readonly bind?: string;
  readonly port?: number;
  readonly peer?: readonly string[];
  readonly secretFile?: string;
  readonly insecure?: boolean;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
  readonly tlsCa?: string;
  readonly tlsMutual?: boolean;
  readonly tlsClientCert?: string;
  readonly tlsClientKey?: string;
  readonly socket?: string;
}

export function yesOrNo(text: string): boolean | undefined {
  if (/^(true|yes|1)$/i.test(text)) return true;
  return /^(false|no|0|)$/i.test(text) ? false : undefined;
}

function tlsOf(flags: ServiceFlags, configured: Partial<TlsSettings> = {}): TlsSettings | undefined {
  const file = (given: string | undefined, part: Exclude<keyof TlsSettings, "mutual">): string | undefined =>
    given ? resolve(given) : configured[part];
  const [cert, key] = [file(flags.tlsCert, "cert"), file(flags.tlsKey, "key")];
  const rest = {
    ca: file(flags.tlsCa, "ca"),
    mutual: flags.tlsMutual ?? configured.mutual,
    clientCert: file(flags.tlsClientCert, "clientCert"),
    clientKey: file(flags.tlsClientKey, "clientKey"),
  };
  if (cert && key) return { cert, key, ...rest };
  if (cert || key || Object.values(rest).some(Boolean))
    throw new Error("TLS needs both --tls-cert and --tls-key");
  return undefined;
}

function isInsecure(flags: ServiceFlags, env: NodeJS.ProcessEnv): boolean {
  const given = yesOrNo(env.HEARTWOOD_INSECURE ?? "");
  if (given === undefined) throw new Error("HEARTWOOD_INSECURE must be true or false");
  return flags.insecure ?? given;
}

/** Throws an Error whose message is for the user. */
export function endpointsFor(
  name: ServiceName,
  flags: ServiceFlags,
  env: NodeJS.ProcessEnv,
  api?: ApiConfig,
): Endpoints {
  const bind = (flags.bind === "localhost" ? "127.0.0.1" : flags.bind) ?? api?.bind ?? "127.0.0.1";
  if (isIP(bind) === 0) throw new Error(`--bind must be an IP address, such as 0.0.0.0, not "${bind}"`);
  const usualPort = flags.port ?? api?.port ?? DEFAULT_BASE_PORT;
  const peers = parsePeers([env[PEERS_VARIABLE] ?? "", ...(flags.peer ?? [])].join(","), usualPort);
  const endpoints = {
    bind,
    basePort: flags.port ?? peers[name]?.basePort ?? usualPort,
    host: peers[name]?.host ?? api?.host,
    peers,
    socket: flags.socket && (flags.socket.startsWith("\\\\") ? flags.socket : resolve(flags.socket)),
  };

  const tls = tlsOf(flags, api?.tls);
  const insecure = isInsecure(flags, env);
  if (!tls) {
    const beyond = [bind, ...Object.values(peers).map(({ host }) => host)].find((host) => !isLoopback(host));
    if (beyond === undefined || insecure || api?.insecure) return endpoints;
    throw new Error(
      `${beyond} is beyond loopback, where tokens would travel unencrypted; give --tls-cert and --tls-key, or --insecure to accept that`,
    );
  }
  if (insecure) throw new Error("--insecure cannot be given with TLS");
  checkTls(tls);
  const host = hostOf(endpoints);
  try {
    const hosts = endpoints.host === undefined && isLoopback(host) ? [host, "localhost"] : [host];
    return { ...endpoints, host: certifiedHost(tls.cert, hosts), ...bothEndsOf(tls) };
  } catch (error) {
    throw new Error(
      `${messageOf(error)}; add that to it, or say where this service is with --peer ${name}=HOST`,
    );
  }
}

/** Undefined if none was given. A flag could not hold the secret itself, since any user can read arguments. */
export function secretFor({ secretFile }: ServiceFlags, env: NodeJS.ProcessEnv): string | undefined {
  let secret = env.HEARTWOOD_SECRET;
  try {
    if (secretFile !== undefined) secret = readFileSync(secretFile, "utf8");
  } catch (error) {
    const why = codeOf(error) === "ENOENT" ? "it does not exist" : codeOf(error);
    throw new Error(`the secret file ${secretFile} cannot be read: ${why}`);
  }
  if (secret !== undefined && secret.trim().length < SHORTEST_SECRET) {
    throw new Error(
      `the secret must have at least ${SHORTEST_SECRET} characters; \`openssl rand -base64 32\` makes a good one`,
    );
  }
  return secret?.trim();
}
