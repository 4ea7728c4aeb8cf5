// Recognises the errors by which a task, or an API's SDK, asks to be tried later.
import { parseDuration } from "../../../lib/config/units.ts";

/** Too Many Requests, Service Unavailable, and Anthropic's Overloaded. */
const WAIT_STATUSES: readonly unknown[] = [429, 503, 529];
/** How many errors are looked at, from the thrown one through its causes. */
const MAX_CAUSES = 5;

export interface TryLater {
  /** 0 lets the pool choose. */
  readonly afterMs: number;
  /** Whether the whole pool should slow down. */
  readonly rateLimited: boolean;
}

/** `headers` is a `Headers`, or a plain object with names in any case. */
function headerIn(headers: unknown, name: string): string {
  const given = Object(headers) as { get?: unknown };
  const value =
    typeof given.get === "function"
      ? given.get(name)
      : Object.entries(given).find(([own]) => own.toLowerCase() === name)?.[1];
  const [first] = [value].flat();
  return typeof first === "string" || typeof first === "number" ? String(first) : "";
}

/** Retry-After is a number of seconds or a date. Both SDKs prefer the finer retry-after-ms. */
function delayIn(headers: unknown, nowMs: number): number {
  const after = headerIn(headers, "retry-after");
  const delayMs =
    Number(headerIn(headers, "retry-after-ms")) ||
    (parseDuration(after) ?? (/[a-z]/i.test(after) ? Date.parse(after) - nowMs : 0));
  return delayMs > 0 && Number.isFinite(delayMs) ? delayMs : 0;
}

export function tryLaterOf(thrown: unknown, nowMs: number): TryLater | undefined {
  let error = Object(thrown) as Record<string, unknown>;
  for (let depth = 0; depth < MAX_CAUSES; depth++, error = Object(error.cause)) {
    const { retryAfter, status, status_code, statusCode, headers, responseHeaders, response } = error;
    const rateLimited = [status, status_code, statusCode].some((code) => WAIT_STATUSES.includes(code));
    if (!rateLimited && (retryAfter === undefined || retryAfter === null || retryAfter === false)) continue;
    const afterMs =
      parseDuration(retryAfter) ?? delayIn(headers ?? responseHeaders ?? Object(response).headers, nowMs);
    return { afterMs: Math.ceil(afterMs), rateLimited };
  }
  return undefined;
}
