import type { Agent, IncomingHttpHeaders, IncomingMessage } from "node:http";
import { childController } from "../async/wait.ts";
import { codeOf } from "../errors.ts";
import { VERSION } from "../instance/installation.ts";

const TIMEOUT_MS = 10_000;
export const LONGEST_RETRY_AFTER_MS = 3_600_000;
const MAX_ERROR_BODY_CHARACTERS = 4096;

export interface Target {
  readonly url: string;
  /** The URL of the proxy to go through, or empty. */
  readonly proxy: string;
}

export interface Call {
  readonly method: "GET" | "POST";
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string;
  /** Whether a StatusError is to hold the start of the answer's body. */
  readonly readsErrorBody?: boolean;
}

/** The server answered, and not with 2xx. */
export class StatusError extends Error {
  readonly status: number;
  /** How long it asked to be left alone, or 0. */
  readonly retryAfterMs: number;
  /** The server may quote the URL in this, so it must not be shown. */
  readonly body: string;

  constructor(status: number, retryAfterMs = 0, body = "") {
    const wait = retryAfterMs > 0 ? `, and asked for a wait of ${Math.ceil(retryAfterMs / 1000)} s` : "";
    super(`it answered with status ${status}${wait}`);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
    this.body = body;
  }
}

/** How long the server behind a failed call asked to be left alone, or 0. */
export function retryAfterMsOf(error: unknown): number {
  return error instanceof StatusError ? error.retryAfterMs : 0;
}

/** `Retry-After` holds seconds or a date. A date is by the server's clock, which its `Date` header tells. */
function askedWaitMs({ headers: { "retry-after": after = "", date = "" } }: IncomingMessage): number {
  const waitMs = /^\d+(\.\d+)?$/.test(after)
    ? Number(after) * 1000
    : Date.parse(after) - (Date.parse(date) || Date.now());
  return waitMs > 0 ? Math.min(waitMs, LONGEST_RETRY_AFTER_MS) : 0;
}

async function startOfBody(response: IncomingMessage): Promise<string> {
  let text = "";
  try {
    for await (const chunk of response.setEncoding("utf8")) {
      text += chunk;
      if (text.length >= MAX_ERROR_BODY_CHARACTERS) break;
    }
  } catch {
    // The status still holds if the body breaks off.
  }
  return text.slice(0, MAX_ERROR_BODY_CHARACTERS);
}

/** The signal also ends the connection to the proxy, which the request does not own until the proxy has answered. */
async function agentFor(proxy: string, isSecure: boolean, signal: AbortSignal): Promise<Agent> {
  return isSecure
    ? new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, { signal })
    : new (await import("http-proxy-agent")).HttpProxyAgent(proxy, { signal });
}

/**
 * Calls a URL from the config, and rejects unless it answers 2xx. The error's message is fit for users, and
 * holds no part of either URL. A redirect is not followed: it leads to a host that the config does not name.
 */
export async function callUrl(
  { url, proxy }: Target,
  { method, headers, body, readsErrorBody }: Call,
  signal: AbortSignal,
  timeoutMs = TIMEOUT_MS,
): Promise<IncomingHttpHeaders> {
  const isSecure = /^https:/i.test(url);
  if (proxy && !(/^https?:/i.test(proxy) && URL.canParse(proxy)))
    throw new Error(`${isSecure ? "https_proxy" : "http_proxy"} is not an http or https URL`);
  const { request } = isSecure ? await import("node:https") : await import("node:http");
  const attempt = childController(signal);
  const timer = setTimeout(() => attempt.abort(), timeoutMs);
  let isTunnelRefused = false;
  let response: IncomingMessage;
  let errorBody = "";
  try {
    const agent = proxy ? await agentFor(proxy, isSecure, attempt.signal) : false;
    response = await new Promise<IncomingMessage>((resolve, reject) => {
      const all = { "User-Agent": `heartwood/${VERSION}`, ...headers };
      request(url, { method, headers: all, agent, signal: attempt.signal }, resolve)
        .on("proxyConnect", ({ statusCode }: { statusCode: number }) => {
          isTunnelRefused = statusCode !== 200;
        })
        .on("error", reject)
        .end(body);
    });
    if (readsErrorBody && (response.statusCode ?? 0) >= 400) errorBody = await startOfBody(response);
    response.destroy();
  } catch (error) {
    // The error's own message names the host, which may have come from the environment.
    const way = proxy ? " through its proxy" : "";
    throw new Error(
      attempt.signal.aborted
        ? `it did not answer${way} in ${timeoutMs / 1000} s`
        : `it cannot be reached${way} (${codeOf(error) ?? "the request failed"})`,
    );
  } finally {
    clearTimeout(timer);
    attempt.abort();
  }
  const status = response.statusCode ?? 0;
  if (isTunnelRefused || status === 407) throw new Error(`its proxy answered with status ${status}`);
  if (status < 200 || status > 299) throw new StatusError(status, askedWaitMs(response), errorBody);
  return response.headers;
}
