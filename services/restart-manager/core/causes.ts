// Decides which causes of an open incident are sent to the sinks. Each different cause is sent, but only a few in
// an hour, so that a child whose every failure reads differently cannot flood them.

const MAX_SENT_IN_WINDOW = 6;
const WINDOW_MS = 3_600_000;
const REMEMBERED_SIGNATURES = 100;

interface Cause {
  readonly signature: string;
  readonly cause: string;
  readonly lastLines: readonly string[];
}

export interface Causes {
  /** How many different causes have been sent. */
  readonly told: number;
  /** The signatures of the causes that were sent most recently. */
  readonly signatures: readonly string[];
  readonly toldAtMs: readonly number[];
  /** The newest cause that the rate limit has held back. */
  readonly deferred?: Cause;
}

/** Drops what differs each time that the same thing goes wrong: ids, addresses, times and long numbers. */
export function normalize(signature: string): string {
  return signature
    .replace(/\b(?:0x)?(?=[a-f-]*\d)[\da-f][\da-f-]{7,}\b/gi, "#")
    .replace(/\b[a-z]+_(?=[a-z]*\d)[\da-z]{8,}\b/gi, "#")
    .replace(/\d+(?:[-:./,T]\d+)+|\d{4,}|\d+ ?(?:ms|s|m|h|%|[kmg]i?b)(?![a-z])/gi, "#");
}

function isUnderRateLimit({ toldAtMs }: Causes, wallMs: number): boolean {
  return toldAtMs.filter((atMs) => Math.abs(wallMs - atMs) < WINDOW_MS).length < MAX_SENT_IN_WINDOW;
}

function withSent(causes: Causes | undefined, signature: string, wallMs: number): Causes {
  return {
    told: (causes?.told ?? 0) + 1,
    signatures: [...(causes?.signatures ?? []), signature].slice(-REMEMBERED_SIGNATURES),
    toldAtMs: [...(causes?.toldAtMs ?? []), wallMs].slice(-MAX_SENT_IN_WINDOW),
    deferred: causes?.deferred?.signature === signature ? undefined : causes?.deferred,
  };
}

/** `notify` is set if the cause is to be sent now. An incident's first cause is sent with its opening. */
export function withCause(
  causes: Causes | undefined,
  { signature, cause, lastLines }: Cause,
  wallMs: number,
): { causes: Causes; notify: boolean } {
  if (!causes) return { causes: withSent(causes, signature, wallMs), notify: false };
  if (causes.signatures.includes(signature)) return { causes, notify: false };
  if (isUnderRateLimit(causes, wallMs)) return { causes: withSent(causes, signature, wallMs), notify: true };
  return { causes: { ...causes, deferred: { signature, cause, lastLines } }, notify: false };
}

/** Undefined unless a cause is deferred and may be sent now. */
export function withDeferredSent(causes: Causes, wallMs: number): Causes | undefined {
  const { deferred } = causes;
  return deferred && isUnderRateLimit(causes, wallMs)
    ? withSent(causes, deferred.signature, wallMs)
    : undefined;
}
