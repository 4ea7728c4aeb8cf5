// A pool's `queue` key. A config keeps its ${VAR} as written; only `fillQueue` sees the values.
import { availableEnvironment, type Environment, fillSecret } from "./environment.ts";
import type { Diagnostic, PoolConfig } from "./types.ts";

const WANTED =
  "must be a URL such as redis://:PASSWORD@HOST:6379/0, or rediss://…, with any / ? # % in its password encoded";

export interface RedisAddress {
  readonly host: string;
  readonly port: number;
  readonly db: number;
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly tls: boolean;
  /** The URL without its user and password, which is all that may be shown. */
  readonly shown: string;
}

/** Undefined for any other text than redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DB]. */
export function parseRedisUrl(text: string): RedisAddress | undefined {
  try {
    const { protocol, hostname, port, pathname, search, hash, username, password } = new URL(text);
    const isValid = /^rediss?:$/.test(protocol) && hostname !== "" && /^(\/\d{0,5})?$/.test(pathname);
    if (!isValid || search + hash !== "") return undefined;
    const place = { port: Number(port || 6379), db: Number(pathname.slice(1)) };
    return {
      ...place,
      host: hostname.replace(/^\[|\]$/g, ""),
      username: decodeURIComponent(username) || undefined,
      password: decodeURIComponent(password) || undefined,
      tls: protocol === "rediss:",
      shown: `${protocol}//${hostname}:${place.port}/${place.db}`,
    };
  } catch {
    return undefined;
  }
}

/**
 * Fills in a pool's URL from the pool's environment. It is empty for a queue in the state folder, and
 * usable only if there are no problems, which never quote it.
 */
export function fillQueue(
  folder: string,
  { name, queue, env }: Pick<PoolConfig, "name" | "queue" | "env">,
  base: Environment,
): { url: string; problems: Diagnostic[] } {
  if (!queue) return { url: "", problems: [] };
  const values = availableEnvironment(folder, base, env);
  const { value, problems } = fillSecret(
    ["worker_pools", name, "queue"],
    queue,
    values,
    parseRedisUrl,
    WANTED,
  );
  return { url: value, problems };
}
