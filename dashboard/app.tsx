import { useMemo } from "preact/hooks";
import { createApi } from "./data/api.ts";
import { useSession } from "./data/session.ts";
import { Shell } from "./views/shell.tsx";
import { SignIn } from "./views/sign-in.tsx";

export function App() {
  const { token, link, failure, signIn, signOut, onAnswer } = useSession();
  const api = useMemo(() => (token === null ? null : createApi(token)), [token]);
  if (link !== undefined) return null;
  if (!api) return <SignIn failure={failure} onSignIn={signIn} />;
  return <Shell key={token} api={api} onAnswer={onAnswer} onSignOut={signOut} />;
}
