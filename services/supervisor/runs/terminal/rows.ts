// Reads the emulator's rows, as plain text or with their styles. Neither has any other escape sequence in it.
import type { IBuffer, IBufferCell } from "@xterm/headless";

export type Mask = (text: string) => string;

/** How far above the first row that is asked for a secret may begin. */
const MOST_ROWS_OF_A_SECRET = 100;

/** `row` counts from the top of the screen, and is negative in the history. */
export function textAt(buffer: IBuffer, row: number): string {
  const index = buffer.baseY + row;
  return index < 0 ? "" : (buffer.getLine(index)?.translateToString(true) ?? "");
}

/** Whether the row goes on from the one above it, which was too short for its line. */
export function isContinuation(buffer: IBuffer, row: number): boolean {
  const index = buffer.baseY + row;
  return index > 0 && index < buffer.length && buffer.getLine(index)?.isWrapped === true;
}

function colourOf(isRgb: boolean, isPalette: boolean, colour: number, base: 30 | 40): string {
  if (isRgb) return `;${base + 8};2;${(colour >> 16) & 0xff};${(colour >> 8) & 0xff};${colour & 0xff}`;
  if (!isPalette) return "";
  if (colour < 16) return `;${colour < 8 ? base + colour : base + 60 + colour - 8}`;
  return `;${base + 8};5;${colour}`;
}

/** SGR parameters, each with a semicolon before it. */
function styleOf(cell: IBufferCell): string {
  if (cell.isAttributeDefault()) return "";
  return (
    (cell.isBold() ? ";1" : "") +
    (cell.isDim() ? ";2" : "") +
    (cell.isItalic() ? ";3" : "") +
    (cell.isUnderline() ? ";4" : "") +
    (cell.isBlink() ? ";5" : "") +
    (cell.isInverse() ? ";7" : "") +
    (cell.isInvisible() ? ";8" : "") +
    (cell.isStrikethrough() ? ";9" : "") +
    colourOf(cell.isFgRGB(), cell.isFgPalette(), cell.getFgColor(), 30) +
    colourOf(cell.isBgRGB(), cell.isBgPalette(), cell.getBgColor(), 40)
  );
}

/** The first `columns` of a row, up to the last that is in use. It begins and ends in the default style. */
export function styledAt(buffer: IBuffer, row: number, columns: number): string {
  const line = buffer.getLine(buffer.baseY + row);
  const cell = buffer.getNullCell();
  let [text, style, gap] = ["", "", 0];
  for (let column = 0; column < columns && line?.getCell(column, cell); column += cell.getWidth() || 1) {
    if (column + cell.getWidth() > columns) break;
    const [characters, own] = [cell.getChars(), styleOf(cell)];
    if (characters === "" && own === "" && style === "") {
      gap += 1;
      continue;
    }
    text += `${" ".repeat(gap)}${own === style ? "" : `\x1b[0${own}m`}${characters || " "}`;
    [style, gap] = [own, 0];
  }
  return style === "" ? text : `${text}\x1b[0m`;
}

/**
 * The text to show in place of each row from `first` to `last` that is part of a line with a secret in it. A full row
 * is taken to go on in the next, since a program may break a line by itself.
 */
export function maskedRows(
  buffer: IBuffer,
  columns: number,
  [first, last]: readonly [number, number],
  mask: Mask,
): Map<number, string> {
  const goesOn = (row: number): boolean =>
    isContinuation(buffer, row + 1) ||
    (buffer
      .getLine(buffer.baseY + row)
      ?.getCell(columns - 1)
      ?.getChars()
      .trim() ?? "") !== "";
  let start = first;
  while (start > Math.max(first - MOST_ROWS_OF_A_SECRET, -buffer.baseY) && goesOn(start - 1)) start--;
  const lines: { start: number; count: number; text: string }[] = [];
  for (let [row, text] = [start, ""]; row <= last; row++) {
    text += textAt(buffer, row);
    if (row < last && goesOn(row)) continue;
    lines.push({ start, count: row + 1 - start, text });
    [start, text] = [row + 1, ""];
  }
  const found = new Map<number, string>();
  const whole = lines.map(({ text }) => text).join("\n");
  if (mask(whole) === whole) return found;
  for (const line of lines) {
    const masked = mask(line.text);
    if (masked === line.text) continue;
    const characters = [...masked];
    for (let at = 0; at < line.count; at++) {
      const end = at === line.count - 1 ? undefined : (at + 1) * columns;
      found.set(line.start + at, characters.slice(at * columns, end).join(""));
    }
  }
  return found;
}
