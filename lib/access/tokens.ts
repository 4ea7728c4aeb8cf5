import { createHash, createHmac, timingSafeEqual } from "node:crypto";

/** What the token of a person or an outside program may say besides its scope. `name` and `id` go together. */
export interface Terms {
  readonly name?: string;
  readonly id?: number;
  readonly expiresMs?: number;
  /** It is in a link, and the first to open that swaps it for another. */
  readonly redeemable?: true;
}

export type Operator = Terms &
  (
    | { readonly scope: "admin" }
    | { readonly scope: "read" }
    | { readonly scope: "pool"; readonly pool: string }
  );

interface RunClaims {
  readonly path: string;
  readonly run: number;
  /** Keeps the secret alone from being enough to make this very token, which outlasts that secret. */
  readonly nonce?: string;
}

/** Who holds a token. A ping token is the signature in a ping URL, and no RPC accepts it. */
export type Caller =
  Operator | (RunClaims & { readonly scope: "child" }) | (RunClaims & { readonly scope: "ping" });

export type Scope = Caller["scope"];

export const TOKEN_PREFIX = "hw";
const FORMAT = `${TOKEN_PREFIX}1`;

function signature(secret: string, body: string): string {
  return createHmac("sha256", secret).update(body).digest("base64url");
}

/** The token is safe in a URL, a header and a shell word. */
export function signToken(secret: string, caller: Caller): string {
  const body = `${FORMAT}.${Buffer.from(JSON.stringify(caller)).toString("base64url")}`;
  return `${body}.${signature(secret, body)}`;
}

/** The token's holder, or undefined unless it was signed with this secret. */
export function verifyToken(secret: string, token: string): Caller | undefined {
  const [format, claims, given, ...rest] = token.split(".");
  if (format !== FORMAT || claims === undefined || given === undefined || rest.length > 0) return undefined;
  const expected = Buffer.from(signature(secret, `${format}.${claims}`));
  const actual = Buffer.from(given);
  if (actual.length !== expected.length || !timingSafeEqual(actual, expected)) return undefined;
  return claimsOf(token);
}

/** Call it only with a token that is known to be genuine. */
export function claimsOf(token: string): Caller {
  return JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString()) as Caller;
}

/** Stands for a token where the token itself must not be stored or sent. */
export function tokenDigest(token: string): string {
  return createHash("sha256").update(token).digest("base64url");
}

export function termsOf(caller: Caller): Terms {
  return caller.scope === "child" || caller.scope === "ping" ? {} : caller;
}

/** Ends a sentence about a change, if the token that made it has a name. */
export function byToken(name: string | undefined): string {
  return name ? ` by the token ${name}` : "";
}

/** The token in an Authorization header. */
export function bearerToken(header: string | null | undefined): string | undefined {
  return /^Bearer +(\S+)\s*$/i.exec(header ?? "")?.[1];
}

/** A name that tells whether two services have the same secret, and gives nothing of it away. */
export function secretName(secret: string): string {
  return `heartwood.secret.${signature(secret, "name").slice(0, 16)}`;
}
