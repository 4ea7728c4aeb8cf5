// The small pieces that several pages use.
import type { ComponentChildren } from "preact";
import { formatTime, plainText } from "../model/format.ts";
import { linkTo } from "../model/route.ts";
import type { Status, Tone } from "../model/tree.ts";

export function Badge({ label, tone }: Status) {
  return <span class={`badge ${tone}`}>{label}</span>;
}

export function Notice({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return (
    <p class={`notice ${tone}`} role="alert">
      {children}
    </p>
  );
}

export function Empty({ children }: { children: ComponentChildren }) {
  return <p class="empty">{children}</p>;
}

export function Card(props: { title: string; tools?: ComponentChildren; children: ComponentChildren }) {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.tools}
      </header>
      {props.children}
    </section>
  );
}

export function Time({ wallMs }: { wallMs: number }) {
  return <time dateTime={new Date(wallMs).toISOString()}>{formatTime(wallMs)}</time>;
}

export function PathLink({ path }: { path: string }) {
  return (
    <a class="path" href={linkTo(path)} title={path}>
      {path === "" ? "Heartwood" : path === "/" ? "the root" : path}
    </a>
  );
}

/** A few lines of a child's output. */
export function Quote({ lines }: { lines: readonly string[] }) {
  return lines.length > 0 ? <pre class="quote">{lines.map(plainText).join("\n")}</pre> : null;
}

/** Named figures. One with no value is left out. */
export function Facts({ facts }: { facts: Record<string, string | undefined> }) {
  return (
    <dl class="facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

const WINDOWS = { "15m": 900_000, "1h": 3_600_000, "24h": 86_400_000, "14d": 1_209_600_000 } as const;

export const FIRST_WINDOW_MS: number = WINDOWS["15m"];
export const DAY_MS: number = WINDOWS["24h"];

export function WindowPicker(props: { windowMs: number; longestMs?: number; onPick: (ms: number) => void }) {
  const choices = Object.entries(WINDOWS).filter(([, ms]) => ms <= (props.longestMs ?? ms));
  return (
    <fieldset class="segments" aria-label="How far back">
      {choices.map(([name, ms]) => (
        <button
          key={name}
          type="button"
          aria-pressed={ms === props.windowMs}
          onClick={() => props.onPick(ms)}
        >
          {name}
        </button>
      ))}
    </fieldset>
  );
}
