import { useEffect, useMemo, useState } from "preact/hooks";
import { createApi } from "./data/api.ts";
import { keepToken, scopeOf, tokenFromAddress } from "./data/session.ts";
import { Shell } from "./views/shell.tsx";
import { SignIn } from "./views/sign-in.tsx";

interface Session {
  readonly token: string | null;
  /** Why the last token was no good. */
  readonly problem?: string;
}

const UNFIT = "That is not an admin's or a read-only token.";
const REFUSED = "This instance refused the token. It may be another instance's.";

function sessionOf(token: string | null): Session {
  return token === null || scopeOf(token) ? { token } : { token: null, problem: UNFIT };
}

export function App({ firstToken }: { firstToken: string | null }) {
  const [{ token, problem }, setSession] = useState(() => sessionOf(firstToken));
  const api = useMemo(() => {
    keepToken(token);
    return token === null ? null : createApi(token);
  }, [token]);
  // A sign-in link that is opened in this tab changes only the hash.
  useEffect(() => {
    const take = (): void => {
      const given = tokenFromAddress();
      if (given !== null) setSession(sessionOf(given));
    };
    addEventListener("hashchange", take);
    return () => removeEventListener("hashchange", take);
  }, []);

  if (!api) return <SignIn problem={problem} onToken={(given) => setSession(sessionOf(given))} />;
  return (
    <Shell
      key={token}
      api={api}
      onRefused={() => setSession({ token: null, problem: REFUSED })}
      onSignOut={() => setSession({ token: null })}
    />
  );
}
