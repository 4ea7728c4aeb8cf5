export interface Claims {
  readonly scope: "admin" | "read";
  readonly redeemable?: boolean;
}

/** What a token says of itself, if it is one that can read. Only the services can tell whether it is true. */
export function claimsOf(token: string): Claims | undefined {
  const text = /^hw1\.([\w-]+)\.[\w-]+$/.exec(token)?.[1] ?? "";
  try {
    const claims = JSON.parse(atob(text.replaceAll("-", "+").replaceAll("_", "/"))) as Claims;
    return ["admin", "read"].includes(claims.scope) ? claims : undefined;
  } catch {
    return undefined;
  }
}
