// How Heartwood connects to the Redis of a pool's `queue`.
import type { Redis, RedisOptions } from "ioredis";
import type { RedisAddress } from "../config/queue.ts";
import { codeOf, messageOf } from "../errors.ts";

/** Below a client's default deadline, so that the caller hears why. */
const ANSWER_MS = 3000;
const RECONNECT_MS = 250;

/** A connection that is yet to be opened. It keeps trying once it is, but never holds or repeats a command. */
export async function createRedis(
  { host, port, username, password, tls }: RedisAddress,
  changes?: RedisOptions,
): Promise<Redis> {
  const { default: ioredis } = await import("ioredis");
  return new ioredis.Redis({
    host,
    port,
    username,
    password,
    tls: tls ? { servername: /^[\d.]+$|:/.test(host) ? undefined : host } : undefined,
    lazyConnect: true,
    connectTimeout: ANSWER_MS,
    commandTimeout: ANSWER_MS,
    socketTimeout: ANSWER_MS,
    retryStrategy: () => RECONNECT_MS,
    // A server that has become a replica is left, so that its name is looked up again.
    reconnectOnError: ({ message }) => message.includes("READONLY"),
    enableOfflineQueue: false,
    maxRetriesPerRequest: 0,
    autoResendUnfulfilledCommands: false,
    autoResubscribe: false,
    disconnectTimeout: 0,
    ...changes,
  });
}

/** The only form in which an error may be passed on: the error itself can hold the password. */
export function describeRedisError(error: unknown, { password }: RedisAddress): string {
  const text = messageOf(error) || (codeOf(error) ?? "the connection failed");
  return password ? text.replaceAll(password, "…") : text;
}
