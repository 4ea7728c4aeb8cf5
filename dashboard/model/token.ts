import { attempt } from "../../lib/errors.ts";

export interface Claims {
  readonly scope: "admin" | "read";
  readonly redeemable?: boolean;
}

/** What a token says of itself, if it is one that can read. Only the services can tell whether it is true. */
export function claimsOf(token: string): Claims | undefined {
  const text = /^hw1\.([\w-]+)\.[\w-]+$/.exec(token)?.[1] ?? "";
  const claims = attempt(
    () => JSON.parse(atob(text.replaceAll("-", "+").replaceAll("_", "/"))) as Claims | null,
  );
  return claims && ["admin", "read"].includes(claims.scope) ? claims : undefined;
}
