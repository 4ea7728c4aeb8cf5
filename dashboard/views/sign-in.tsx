import { useState } from "preact/hooks";
import { Notice } from "./parts.tsx";

export function SignIn({ problem, onToken }: { problem?: string; onToken: (token: string) => void }) {
  const [text, setText] = useState("");
  const submit = (event: Event): void => {
    event.preventDefault();
    onToken(text.trim());
  };
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <img src="/dashboard/icon.svg" alt="" width="40" height="40" />
        <h1>Sign in to Heartwood</h1>
        <p class="muted">
          Run <code>heartwood dashboard</code> and open its link, or paste what <code>heartwood token</code>{" "}
          prints.
        </p>
        <input
          type="password"
          aria-label="Token"
          placeholder="hw1.…"
          autocomplete="off"
          required
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
        />
        {problem && <Notice tone="bad">{problem}</Notice>}
        <button type="submit">Sign in</button>
      </form>
    </main>
  );
}
