/**
 * How one attempt at a delivery went. A `failed` delivery may succeed later, and a `refused` one will not. `problem`
 * may be shown to users. `retryAfterMs` is how long the sink has asked to be left alone, or 0.
 */
export type Attempt =
  | { readonly outcome: "delivered" | "shortened"; readonly retryAfterMs?: number }
  | { readonly outcome: "failed" | "refused"; readonly problem: string; readonly retryAfterMs: number };

export function failed(problem: string, retryAfterMs = 0): Attempt {
  return { outcome: "failed", problem, retryAfterMs };
}
