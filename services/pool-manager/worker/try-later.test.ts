import { expect, test } from "vitest";
import { tryLaterOf } from "./try-later.ts";

const limited = (afterMs) => ({ afterMs, rateLimited: true });

test.for([
  [{ retryAfter: "90s" }, { afterMs: 90_000, rateLimited: false }],
  [{ retryAfter: 1.5, status: 429 }, limited(1500)],
  [{ retryAfter: "soon" }, { afterMs: 0, rateLimited: false }],
  [{ status: 429, headers: new Headers({ "retry-after": "2" }) }, limited(2000)],
  [{ status: 529, headers: { "Retry-After": "2", "retry-after-ms": "1500" } }, limited(1500)],
  [
    { status_code: 503, response: { headers: { "retry-after": new Date(9000).toUTCString() } } },
    limited(8000),
  ],
  [{ status: 503, headers: { "retry-after": "-1" } }, limited(0)],
  [new Error("wrapped", { cause: { statusCode: 429 } }), limited(0)],
  [{ status: 500, retryAfter: null, headers: { "retry-after": "2" } }, undefined],
  [undefined, undefined],
])("%j", ([thrown, expected]) => {
  expect(tryLaterOf(thrown, 1000)).toEqual(expected);
});
