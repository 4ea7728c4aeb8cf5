import type { ComponentChildren } from "preact";
import { type Colour, drawLine, PLAIN, type Span, type Style, withMatches } from "../model/terminal.ts";

/** Its lightness is kept within what can be read on the theme's background. */
function cssOf(colour: Colour): string {
  if (typeof colour === "number") return `var(--terminal-${colour})`;
  return `light-dark(oklch(from ${colour} min(l, 0.42) min(c, 0.13) h), oklch(from ${colour} max(l, 0.8) min(c, 0.13) h))`;
}

/** A background is only a tint, so that any colour can be read on it. */
function styleOf({ colour, ground, bold, dim, italic, underline, inverse }: Style) {
  const tint = inverse ? (colour ?? 7) : ground;
  return {
    color: colour === undefined ? (dim ? "var(--muted)" : undefined) : cssOf(colour),
    background: tint === undefined ? undefined : `color-mix(in srgb, ${cssOf(tint)} 14%, transparent)`,
    fontWeight: bold ? 700 : undefined,
    fontStyle: italic ? "italic" : undefined,
    textDecoration: underline ? "underline" : undefined,
  };
}

export function Spans({ spans, marked = "" }: { spans: readonly Span[]; marked?: string }) {
  return (
    <>
      {withMatches(spans, marked).map(({ text, style, isMatch }, index) => {
        if (isMatch) return <mark key={index}>{text}</mark>;
        return style === PLAIN ? (
          text
        ) : (
          <span key={index} style={styleOf(style)}>
            {text}
          </span>
        );
      })}
    </>
  );
}

/** Text in a box of its own. */
export function Quote({ children }: { children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <pre class="quote" tabIndex={0}>
      {children}
    </pre>
  );
}

/** A few lines that a child printed. */
export function LastLines({ lines }: { lines: readonly string[] }) {
  if (lines.length === 0) return null;
  let style = PLAIN;
  const spans = lines.flatMap((line, index) => {
    const drawn = drawLine(line, style);
    style = drawn.style;
    return index === 0 ? drawn.spans : [{ text: "\n", style: PLAIN }, ...drawn.spans];
  });
  return (
    <Quote>
      <Spans spans={spans} />
    </Quote>
  );
}
