import { useEffect, useState } from "preact/hooks";
import { Notice } from "./parts.tsx";

export function SignIn({ failure, onSignIn }: { failure?: string; onSignIn: (text: string) => void }) {
  const [text, setText] = useState("");
  useEffect(() => {
    document.title = "Sign in · Heartwood";
  }, []);
  const submit = (event: Event): void => {
    event.preventDefault();
    onSignIn(text);
  };
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <img src="/dashboard/icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to Heartwood</h1>
        <p class="muted">
          Run <code>heartwood dashboard</code>, and open its link or paste it here. A token from{" "}
          <code>heartwood token</code> does too.
        </p>
        <input
          type="password"
          aria-label="Link or token"
          placeholder="Link or token"
          autocomplete="off"
          required
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
        />
        {failure && <Notice tone="bad">{failure}</Notice>}
        <button type="submit">Sign in</button>
      </form>
    </main>
  );
}
