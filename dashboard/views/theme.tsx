import { attempt } from "../../lib/errors.ts";

const KEY = "heartwood-theme";

type Theme = "light" | "dark";

function systemTheme(): Theme {
  return matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
}

/** Null follows the system. */
export function chosenTheme(): string | null {
  return attempt(() => localStorage.getItem(KEY)) ?? null;
}

export function applyTheme(theme: string | null): void {
  document.documentElement.style.colorScheme = theme ?? "";
}

/** Switching back to the system's theme follows the system again. */
function toggle(): void {
  const next = (document.documentElement.style.colorScheme || systemTheme()) === "dark" ? "light" : "dark";
  const chosen = next === systemTheme() ? null : next;
  applyTheme(chosen);
  // With storage switched off, the choice lasts until the page is reloaded.
  attempt(() => (chosen ? localStorage.setItem(KEY, chosen) : localStorage.removeItem(KEY)));
}

export function ThemeButton() {
  return (
    <button type="button" class="quiet" aria-label="Switch between light and dark" onClick={toggle}>
      <svg viewBox="0 0 16 16" width="16" height="16" aria-hidden="true">
        <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" stroke-width="1.5" />
        <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" fill="currentColor" />
      </svg>
    </button>
  );
}
