// The small pieces that several pages use.
import { type ComponentChildren, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Live } from "../data/live.ts";
import type { Polled } from "../data/polled.ts";
import { formatMessage, formatTime } from "../model/format.ts";
import type { Link } from "../model/incidents.ts";
import { childLink } from "../model/route.ts";
import type { Status, Tone } from "../model/status.ts";

/** When today began, by the supervisor's clock. A time on another day is shown with its date. */
export const Today = createContext(0);

export function Badge({ label, tone }: Status) {
  return <span class={`badge ${tone}`}>{label}</span>;
}

export function Notice({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" || tone === "warn" ? "alert" : "status"}>
      {children}
    </div>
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
  return <time dateTime={new Date(wallMs).toISOString()}>{formatTime(wallMs, useContext(Today))}</time>;
}

/** A service's sentence, with what it has between backticks set as code. */
export function Sentence({ text }: { text: string }) {
  const parts = formatMessage(text, useContext(Today)).split(/`([^`\n]+)`/);
  return (
    <span class="sentence">
      {parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
    </span>
  );
}

export function PathLink({ path, href = childLink(path) }: { path: string; href?: string }) {
  return (
    <a class="path" href={href}>
      {path === "" ? "Heartwood" : path === "/" ? "the root" : path}
    </a>
  );
}

/** Where to look next. */
export function NextLink({ link }: { link: Link | undefined }) {
  return link ? (
    <a class="next" href={link.href}>
      {link.label}
    </a>
  ) : null;
}

/** Named figures. One with no value is left out. */
export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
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

/** Says so if `what` has not been read, or if what is shown of it is old. */
export function Freshness({ live, of, what }: { live: Live; of: Polled<unknown>; what: string }) {
  const { value, failure, staleFromMs } = of;
  if (value === undefined && failure === undefined) return <Empty>Reading {what}…</Empty>;
  const from = staleFromMs !== undefined && (
    <>
      What you see of {what} is from <Time wallMs={staleFromMs} />.
    </>
  );
  // The banner at the top has the cause of an outage.
  if (failure === undefined || (from && failure === live.failure))
    return from ? <p class="old">{from}</p> : null;
  return (
    <Notice tone="bad">
      <strong>Cannot read {what}:</strong> <Sentence text={failure} />. {from}
    </Notice>
  );
}

/** Ends a list that goes on. */
export function More({ label = "Show more", onMore }: { label?: string; onMore: () => void }) {
  return (
    <button type="button" class="more" onClick={onMore}>
      {label}
    </button>
  );
}

export function Segments<Value extends string>(props: {
  label: string;
  choices: readonly (readonly [Value, string])[];
  value: string;
  onPick: (value: Value) => void;
}) {
  return (
    <fieldset class="segments" aria-label={props.label}>
      {props.choices.map(([value, name]) => (
        <button
          key={value}
          type="button"
          aria-pressed={value === props.value}
          onClick={() => props.onPick(value)}
        >
          {name}
        </button>
      ))}
    </fieldset>
  );
}
