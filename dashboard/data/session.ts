// The token lives in this tab's session storage: it outlasts a reload, and no request carries it unasked.
const KEY = "heartwood-token";

export type Scope = "admin" | "read";

/** What a token says of itself, if it is one that can read. Only the services can tell whether it is true. */
export function scopeOf(token: string): Scope | undefined {
  const claims = /^hw1\.([\w-]+)\.[\w-]+$/.exec(token)?.[1] ?? "";
  try {
    const { scope } = JSON.parse(atob(claims.replaceAll("-", "+").replaceAll("_", "/"))) as {
      scope: unknown;
    };
    return scope === "admin" || scope === "read" ? scope : undefined;
  } catch {
    return undefined;
  }
}

export function keepToken(token: string | null): void {
  try {
    if (token === null) sessionStorage.removeItem(KEY);
    else sessionStorage.setItem(KEY, token);
  } catch {
    // With storage switched off, the token lasts until the page is reloaded.
  }
}

/** Takes a token out of the address bar, if there is one. */
export function tokenFromAddress(): string | null {
  const token = /^#token=(.*)$/.exec(location.hash)?.[1] ?? null;
  if (token !== null) history.replaceState(null, "", "#/");
  return token;
}

/** The token in the address bar, or else the one that this tab has kept. */
export function takeToken(): string | null {
  try {
    return tokenFromAddress() ?? sessionStorage.getItem(KEY);
  } catch {
    return null;
  }
}
