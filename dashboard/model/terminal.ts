// A line of output as a terminal would leave it: coloured, and with what was overwritten or erased gone. Codes that
// move to another line are dropped, since a log keeps every line.
import { inert } from "../../lib/inert.ts";

/** A colour is one of the 8 that every terminal has, or else a CSS colour. */
export type Colour = number | string;

export interface Style {
  readonly colour?: Colour;
  readonly ground?: Colour;
  readonly bold?: boolean;
  readonly dim?: boolean;
  readonly italic?: boolean;
  readonly underline?: boolean;
  readonly inverse?: boolean;
}

export interface Span {
  readonly text: string;
  readonly style: Style;
}

export interface Drawn {
  readonly spans: readonly Span[];
  /** The style in which the next line begins. */
  readonly style: Style;
}

export const PLAIN: Style = {};

/** No code moves the cursor further to the right. */
const MAX_COLUMN = 1000;

/** A control sequence, with its parameters and its letter; a string such as a title; another escape; or one character. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it is about
const TOKEN = /\x1b\[([0-?]*)[ -/]*([@-~]|$)|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|./gsu;
// biome-ignore lint/suspicious/noControlCharactersInRegex: as above
const CONTROL = /[\x1b\r\x08]/;

const SWITCHES: Readonly<Record<number, Style>> = {
  1: { bold: true },
  2: { dim: true },
  3: { italic: true },
  4: { underline: true },
  7: { inverse: true },
  22: { bold: false, dim: false },
  23: { italic: false },
  24: { underline: false },
  27: { inverse: false },
  39: { colour: undefined },
  49: { ground: undefined },
};

/** One of xterm's 256: the 16 named ones, a cube of 6 by 6 by 6, and 24 greys. */
function indexed(index: number): Colour {
  if (index < 16) return index % 8;
  const level = (step: number): number => (step === 0 ? 0 : 55 + 40 * step);
  const channels = [36, 6, 1].map((size) =>
    index < 232 ? level(Math.floor((index - 16) / size) % 6) : 8 + 10 * (index - 232),
  );
  return `rgb(${channels.join(" ")})`;
}

function restyled(before: Style, parameters: string): Style {
  // The form with colons has an empty place, for a colour space.
  const codes = parameters
    .replaceAll("::", ":")
    .split(/[;:]/)
    .map((code) => Math.min(Number(code) || 0, 255));
  let style = before;
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    const [tens, unit] = [Math.floor(code / 10), code % 10];
    const part = tens === 3 || tens === 9 ? "colour" : tens === 4 || tens === 10 ? "ground" : undefined;
    if (code === 0) style = PLAIN;
    else if (part && unit < 8) style = { ...style, [part]: unit };
    else if (code === 38 || code === 48 || code === 58) {
      const colour =
        codes.shift() === 5 ? indexed(codes.shift() ?? 0) : `rgb(${codes.splice(0, 3).join(" ")})`;
      if (part) style = { ...style, [part]: colour };
    } else style = { ...style, ...SWITCHES[code] };
  }
  return style;
}

export function drawLine(line: string, first: Style = PLAIN): Drawn {
  if (!CONTROL.test(line)) return { spans: [{ text: inert(line), style: first }], style: first };
  const cells: (Span | undefined)[] = [];
  let [column, style] = [0, first];
  for (const [token, parameters = "", letter] of line.matchAll(TOKEN)) {
    const count = Number.parseInt(parameters, 10) || 0;
    if (token === "\r") column = 0;
    else if (token === "\b") column = Math.max(column - 1, 0);
    else if (letter === "m" && !/^[<-?]/.test(parameters)) style = restyled(style, parameters);
    else if (letter === "K")
      cells.fill(undefined, count === 0 ? column : 0, count === 1 ? column + 1 : undefined);
    else if (letter === "G") column = Math.min(Math.max(count - 1, 0), MAX_COLUMN);
    else if (letter === "C") column = Math.max(Math.min(column + (count || 1), MAX_COLUMN), column);
    else if (letter === "D") column = Math.max(column - (count || 1), 0);
    else if (!token.startsWith("\x1b")) cells[column++] = { text: token, style };
  }
  const spans: { text: string; style: Style }[] = [];
  for (const cell of cells.slice(0, cells.findLastIndex(Boolean) + 1)) {
    const { text, style } = cell ?? { text: " ", style: PLAIN };
    const last = spans.at(-1);
    if (last?.style === style) last.text += text;
    else spans.push({ text, style });
  }
  return { spans: spans.map((span) => ({ ...span, text: inert(span.text) })), style };
}

/** The spans, cut where a search's text begins and ends, with those that are part of it marked. */
export function withMatches(
  spans: readonly Span[],
  wanted: string,
): (Span & { readonly isMatch?: boolean })[] {
  if (wanted === "") return [...spans];
  const pattern = new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  const whole = spans.map(({ text }) => text).join("");
  const edges = [...whole.matchAll(pattern)].flatMap(({ index, 0: match }) => [index, index + match.length]);
  let [at, passed] = [0, 0];
  return spans.flatMap(({ text, style }) => {
    const pieces = [];
    for (const end = at + text.length; at < end; ) {
      while ((edges[passed] ?? end) <= at) passed++;
      const to = Math.min(edges[passed] ?? end, end);
      pieces.push({ text: whole.slice(at, to), style, isMatch: passed % 2 === 1 });
      at = to;
    }
    return pieces;
  });
}
