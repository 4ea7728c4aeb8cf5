// The list of tokens that have names. Time is an argument, and nothing here does I/O.
import type { NamedToken } from "../../../lib/access/token-file.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import { exhausted, invalid } from "../../../lib/rpc/refusals.ts";

export const MAX_VALID_TOKENS = 900;
const MAX_ENDED_TOKENS = 100;
const NAME = /^[a-z\d][\w.@-]{0,63}$/i;

export const TOKEN_STATES = ["valid", "expired", "revoked"] as const;

export function stateOf({ revokedMs, expiresMs }: NamedToken, nowMs: number): (typeof TOKEN_STATES)[number] {
  if (revokedMs !== undefined) return "revoked";
  return expiresMs !== undefined && nowMs >= expiresMs ? "expired" : "valid";
}

export function checkName(name: string): void {
  if (NAME.test(name)) return;
  const message =
    "a token's name must have 1 to 64 letters, digits and the signs . _ @ -, and begin with a letter or a digit";
  throw invalid("BAD_TOKEN_NAME", message);
}

/** Forgets all but the latest of those that have ended. */
function trimmed(tokens: readonly NamedToken[], nowMs: number): NamedToken[] {
  const endOf = ({ revokedMs, expiresMs }: NamedToken): number => revokedMs ?? expiresMs ?? 0;
  const ended = tokens
    .filter((token) => stateOf(token, nowMs) !== "valid")
    .sort((a, b) => endOf(a) - endOf(b));
  const forgotten = new Set(ended.slice(0, -MAX_ENDED_TOKENS));
  return tokens.filter((token) => !forgotten.has(token));
}

export function withAdded(tokens: readonly NamedToken[], added: NamedToken): NamedToken[] {
  const { name, createdMs } = added;
  checkName(name);
  const valid = tokens.filter((token) => stateOf(token, createdMs) === "valid");
  if (valid.some((token) => token.name === name)) {
    const message = `there is already a token named ${name}; revoke it first, or choose another name`;
    throw new RpcError(Status.ALREADY_EXISTS, "TOKEN_EXISTS", message);
  }
  if (valid.length >= MAX_VALID_TOKENS) {
    const message = `there are ${MAX_VALID_TOKENS} tokens with names already; revoke some`;
    throw exhausted("TOO_MANY_TOKENS", message);
  }
  return trimmed([...tokens, added], createdMs);
}

/** Revokes those with this name, or else all. One that has expired is revoked too, since a clock can be set back. */
export function withRevoked(tokens: readonly NamedToken[], nowMs: number, name?: string): NamedToken[] {
  const revoke = (token: NamedToken): NamedToken =>
    (name ?? token.name) === token.name ? { ...token, revokedMs: token.revokedMs ?? nowMs } : token;
  return trimmed(tokens.map(revoke), nowMs);
}
