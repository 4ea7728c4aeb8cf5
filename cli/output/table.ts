import { inert, paint, type Style, terminalWidth } from "./terminal.ts";
import { widthOf, wrap } from "./width.ts";

/** Text that is wrapped any narrower is hard to read. */
const NARROWEST_TEXT = 24;
const INDENT = "    ";

interface Styled {
  readonly text: string;
  readonly style?: Style;
}

export type Cell = string | Styled;

interface ColumnOptions {
  readonly title: string;
  readonly align?: "right";
  /** May be left out on a narrow terminal, the lowest number first. */
  readonly spare?: number;
}

/** A title alone is a column that is aligned left and always shown. */
export type Column = string | ColumnOptions;

interface Measured extends ColumnOptions {
  readonly index: number;
  readonly width: number;
}

interface Layout {
  readonly gap: number;
  /** The last of these may be narrower than its cells, which then wrap. */
  readonly beside: readonly Measured[];
  /** These go on a line of their own, under their row. */
  readonly below: readonly Measured[];
}

function span(columns: readonly Measured[], gap: number): number {
  return columns.reduce((sum, { width }) => sum + width + gap, -gap);
}

/** Gives up the wide gaps, then the spare columns, and then moves columns under their row. It cuts no text. */
function squeeze(columns: readonly Measured[], width: number): Layout {
  const last = columns.at(-1);
  const text = last && columns.length > 1 && last.align !== "right" ? [last] : [];
  let fixed = columns.filter((column) => !text.includes(column));
  const spares = fixed.filter(({ spare }) => spare).sort((a, b) => (a.spare ?? 0) - (b.spare ?? 0));
  for (const spare of spares) if (span(fixed, 1) > width) fixed = fixed.filter((column) => column !== spare);
  const gap = span(fixed, 2) <= width ? 2 : 1;
  const beside = fixed.filter((_, index) => index === 0 || span(fixed.slice(0, index + 1), gap) <= width);
  const room = width - span(fixed, gap) - gap;
  if (text[0] && room >= Math.min(text[0].width, NARROWEST_TEXT))
    return { gap, beside: [...beside, { ...text[0], width: Math.min(text[0].width, room) }], below: [] };
  return { gap, beside, below: [...fixed.slice(beside.length), ...text] };
}

function linesOf(row: readonly Styled[], { gap, beside, below }: Layout, width: number): string[] {
  const cellOf = ({ index }: Measured): Styled => row[index] ?? { text: "" };
  const lines: string[] = [];
  let [line, start, end] = ["", 0, 0];
  for (const column of beside) {
    const { text, style } = cellOf(column);
    const [first, ...rest] = wrap(text, column.width);
    if (first !== "") {
      const at = column.align === "right" ? start + column.width - widthOf(first) : start;
      line += " ".repeat(Math.max(at - end, 0)) + paint(style, first);
      end = at + widthOf(first);
    }
    lines.push(...rest.map((more) => " ".repeat(start) + paint(style, more)));
    start += column.width + gap;
  }
  const moved = below.filter((column) => cellOf(column).text !== "");
  const note = moved
    .map((column) => (column.title ? `${column.title.toLowerCase()}: ` : "") + cellOf(column).text)
    .join(", ");
  if (note === "") return [line, ...lines];
  const style = moved.map((column) => cellOf(column).style).find(Boolean);
  if (end + 2 + widthOf(note) <= width) return [`${line}  ${paint(style, note)}`];
  return [line, ...wrap(note, width - INDENT.length).map((more) => INDENT + paint(style, more))];
}

/** A table whose rows come in batches. Its columns widen when a batch needs that, and never narrow. */
export class StreamedTable {
  readonly #width: number;
  #columns: readonly Measured[];
  #hasHeader = false;

  constructor(columns: readonly Column[], width = terminalWidth()) {
    this.#columns = columns
      .map((column) => (typeof column === "string" ? { title: column } : column))
      .map((column, index) => ({ ...column, index, width: column.title.length }));
    this.#width = width;
  }

  /** The lines of these rows, under the header if they are the first. */
  add(rows: readonly (readonly Cell[])[]): string {
    const width = this.#width;
    const cells = rows.map((row) =>
      row.map((cell): Styled => {
        const { text, style } = typeof cell === "string" ? { text: cell, style: undefined } : cell;
        return { text: inert(text).replaceAll("\t", " "), style };
      }),
    );
    const measured = this.#columns.map((column) => ({
      ...column,
      width: cells.reduce(
        (most, row) => Math.max(most, widthOf(row[column.index]?.text ?? "")),
        column.width,
      ),
    }));
    const isUsed = ({ index }: Measured): boolean => index === 0 || cells.some((row) => row[index]?.text);
    const layout =
      span(measured, 2) <= width
        ? { gap: 2, beside: measured, below: [] }
        : squeeze(measured.filter(isUsed), width);
    const titles = measured.map(({ title }): Styled => ({ text: title, style: "dim" }));
    const header = this.#hasHeader ? [] : linesOf(titles, { ...layout, below: [] }, width);
    [this.#columns, this.#hasHeader] = [measured, true];
    return [...header, ...cells.flatMap((row) => linesOf(row, layout, width))].join("\n");
  }
}

/** Lays out rows under a header. Every cell is made inert. In a pipe each row is one line, with every column. */
export function table(
  columns: readonly Column[],
  rows: readonly (readonly Cell[])[],
  width = terminalWidth(),
): string {
  return new StreamedTable(columns, width).add(rows);
}
