// The token lives in this tab's session storage: it outlasts a reload, and no request carries it unasked. Tabs of
// the same origin hand it to each other, so that it need not be stored anywhere that outlasts them.
import { Code } from "@connectrpc/connect";
import { useEffect, useState } from "preact/hooks";
import { attempt } from "../../lib/errors.ts";
import { hashOf, routeOf } from "../model/route.ts";
import { claimsOf } from "../model/token.ts";
import { createApi, hasCode, READ_TIMEOUT_MS } from "./api.ts";

const KEY = "heartwood-token";
const UNFIT = "That is not an admin's or a read-only token.";
const REFUSED =
  "This instance refused the token. It may have expired or been revoked, or be another instance's.";
const SPENT =
  "This instance refused the token in that link. A link works only once, and until it expires, so ask for a new one.";

type Message = { type: "ask" } | { type: "offer" | "sign out"; token: string };

export interface Session {
  readonly token: string | null;
  /** A link's token, which is being redeemed. If it is spent, `token` stays. */
  readonly link?: string;
  /** Why the last token was no good. */
  readonly failure?: string;
  /** Whether the instance has taken the token. Only then is it offered to other tabs. */
  readonly isAccepted?: boolean;
  /** Someone who has signed out is not signed in again by another tab. */
  readonly hasLeft?: boolean;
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
  return token === null || claimsOf(token) ? { token } : { token: null, failure: UNFIT };
}

/** The session after someone has given a token. */
function withGiven(last: Session, given: string): Session {
  if (last.token === given) return last;
  return claimsOf(given)?.redeemable ? { token: last.token, link: given } : sessionOf(given);
}

/** Swaps a link's token for another, since the browser's history keeps the link. It is null if the link is spent. */
async function redeem(link: string): Promise<string | null> {
  try {
    return (await createApi(link).supervisor.redeemToken({}, { timeoutMs: READ_TIMEOUT_MS })).token;
  } catch (error) {
    // The dashboard is needed most when something is wrong, such as a full disk.
    return hasCode(error, Code.Unauthenticated) ? null : link;
  }
}

function tellOtherTabs(message: Message): void {
  const channel = new BroadcastChannel(KEY);
  channel.postMessage(message);
  channel.close();
}

export function useSession() {
  const [session, setSession] = useState(() => {
    const given = takeFromAddress("");
    const stored = sessionOf(attempt(() => sessionStorage.getItem(KEY)) ?? null);
    return given === undefined ? stored : withGiven(stored, given);
  });
  const { token, link, isAccepted, hasLeft } = session;

  useEffect(() => {
    if (link === undefined) return;
    void redeem(link).then((redeemed) =>
      setSession((last) => {
        if (last.link !== link) return last;
        return redeemed === null ? { token: last.token, failure: SPENT } : { token: redeemed };
      }),
    );
  }, [link]);

  useEffect(() => {
    if (link !== undefined) return;
    // With storage switched off, the token lasts until the page is reloaded.
    attempt(() => (token === null ? sessionStorage.removeItem(KEY) : sessionStorage.setItem(KEY, token)));
    const tabs = new BroadcastChannel(KEY);
    const offer = (): void =>
      void (token !== null && isAccepted && tabs.postMessage({ type: "offer", token }));
    tabs.onmessage = ({ data }: MessageEvent<Message>) => {
      if (data.type === "ask") offer();
      else if (data.type === "offer" && token === null && !hasLeft) setSession(sessionOf(data.token));
      else if (data.type === "sign out" && data.token === token) setSession({ token: null, hasLeft: true });
    };
    if (token === null && !hasLeft && (session.failure ?? SPENT) === SPENT) tabs.postMessage({ type: "ask" });
    offer();
    return () => tabs.close();
  }, [token, link, isAccepted, hasLeft]);

  // A sign-in link that is opened in this tab changes only the hash.
  useEffect(() => {
    const take = ({ oldURL }: HashChangeEvent): void => {
      const given = takeFromAddress(URL.canParse(oldURL) ? new URL(oldURL).hash : "");
      if (given !== undefined) setSession((last) => withGiven(last, given));
    };
    addEventListener("hashchange", take, { capture: true });
    return () => removeEventListener("hashchange", take, { capture: true });
  }, []);

  return {
    ...session,
    /** Takes a token, or a whole sign-in link. */
    signIn: (text: string): void => setSession((last) => withGiven(last, tokenIn(text) ?? text.trim())),
    onAnswer: (isRefused: boolean): void =>
      setSession((last) => (isRefused ? { token: null, failure: REFUSED } : { ...last, isAccepted: true })),
    signOut(): void {
      if (token !== null) tellOtherTabs({ type: "sign out", token });
      setSession({ token: null, hasLeft: true });
    },
  };
}
