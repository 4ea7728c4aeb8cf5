// The token lives in this tab's session storage: it outlasts a reload, and no request carries it unasked. Tabs of
// the same origin hand it to each other, so that it need not be stored anywhere that outlasts them.
import { useEffect, useState } from "preact/hooks";
import { hashOf, routeOf } from "../model/route.ts";

const KEY = "heartwood-token";
const UNFIT = "That is not an admin's or a read-only token.";
const REFUSED =
  "This instance refused the token. It may have expired or been revoked, or be another instance's.";

export type Scope = "admin" | "read";

type Message = { type: "ask" } | { type: "offer" | "sign out"; token: string };

export interface Session {
  readonly token: string | null;
  /** Why the last token was no good. */
  readonly failure?: string;
  /** Whether the instance has taken the token. Only then is it offered to other tabs. */
  readonly isAccepted?: boolean;
  /** Someone who has signed out is not signed in again by another tab. */
  readonly hasLeft?: boolean;
}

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

/** With storage switched off, the token lasts until the page is reloaded. */
function withStorage<T>(use: (storage: Storage) => T): T | null {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

/** The token of a sign-in link: `#token=…`, or any page's address with `token` among its parameters. */
function tokenIn(link: string): string | undefined {
  return /#(?:.*[?&])?token=([^&\s]*)/.exec(link)?.[1];
}

/** Takes a token out of the address bar. A link that names no page leads to the one at `hashBefore`. */
function takeFromAddress(hashBefore: string): string | undefined {
  const token = tokenIn(location.hash);
  if (token === undefined) return undefined;
  const route = routeOf(location.hash.startsWith("#/") ? location.hash : hashBefore);
  history.replaceState(null, "", hashOf({ ...route, params: { ...route.params, token: undefined } }));
  return token;
}

function sessionOf(token: string | null): Session {
  return token === null || scopeOf(token) ? { token } : { token: null, failure: UNFIT };
}

function tellOtherTabs(message: Message): void {
  const channel = new BroadcastChannel(KEY);
  channel.postMessage(message);
  channel.close();
}

export function useSession() {
  const [session, setSession] = useState(() =>
    sessionOf(takeFromAddress("") ?? withStorage((storage) => storage.getItem(KEY))),
  );
  const { token, isAccepted, hasLeft } = session;

  useEffect(() => {
    withStorage((storage) => (token === null ? storage.removeItem(KEY) : storage.setItem(KEY, token)));
    const tabs = new BroadcastChannel(KEY);
    const offer = (): void =>
      void (token !== null && isAccepted && tabs.postMessage({ type: "offer", token }));
    tabs.onmessage = ({ data }: MessageEvent<Message>) => {
      if (data.type === "ask") offer();
      else if (data.type === "offer" && token === null && !hasLeft) setSession(sessionOf(data.token));
      else if (data.type === "sign out" && data.token === token) setSession({ token: null, hasLeft: true });
    };
    if (token === null && !hasLeft && !session.failure) tabs.postMessage({ type: "ask" });
    offer();
    return () => tabs.close();
  }, [token, isAccepted, hasLeft]);

  // A sign-in link that is opened in this tab changes only the hash.
  useEffect(() => {
    const take = ({ oldURL }: HashChangeEvent): void => {
      const given = takeFromAddress(URL.canParse(oldURL) ? new URL(oldURL).hash : "");
      if (given !== undefined) setSession((last) => (last.token === given ? last : sessionOf(given)));
    };
    addEventListener("hashchange", take, { capture: true });
    return () => removeEventListener("hashchange", take, { capture: true });
  }, []);

  return {
    ...session,
    /** Takes a token, or a whole sign-in link. */
    signIn: (text: string): void => setSession(sessionOf(tokenIn(text) ?? text.trim())),
    onAnswer: (isRefused: boolean): void =>
      setSession((last) => (isRefused ? { token: null, failure: REFUSED } : { ...last, isAccepted: true })),
    signOut(): void {
      if (token !== null) tellOtherTabs({ type: "sign out", token });
      setSession({ token: null, hasLeft: true });
    },
  };
}
