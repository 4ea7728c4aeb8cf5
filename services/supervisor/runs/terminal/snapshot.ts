import type { IBuffer } from "@xterm/headless";
import { CURSOR_MODE, type Emulator } from "./emulator.ts";
import { isContinuation, styledAt, textAt } from "./rows.ts";

/** Writes the rows from the top, and lets the long lines wrap as they did. The history keeps only its text. */
function rowsOf(buffer: IBuffer, { size }: Emulator): string {
  let text = "\x1b[H";
  for (let row = -buffer.baseY; row < size.rows; row++) {
    // A row that a wrapping line scrolls into view is filled with that line's background, so its rest is erased.
    text += row < 0 ? textAt(buffer, row) : `${styledAt(buffer, row, size.columns)}\x1b[K`;
    if (row === size.rows - 1) break;
    const line = buffer.getLine(buffer.baseY + row);
    const last = line?.getCell(size.columns - 1);
    const isFull = last?.getChars() !== "" || last.getWidth() === 0;
    const wraps = isFull && isContinuation(buffer, row + 1) && textAt(buffer, row + 1) !== "";
    if (!wraps) text += "\r\n";
  }
  return text;
}

/** `top` is the row from which the terminal counts. */
function cursorOf(buffer: IBuffer, { size }: Emulator, top = 0): string {
  const { cursorX, cursorY } = buffer;
  const place = `\x1b[${cursorY - top + 1};`;
  if (cursorX < size.columns) return `${place}${cursorX + 1}H`;
  // Only writing in the last column leaves the cursor past it, ready to wrap. It stays there when the row is erased.
  const last = buffer.getLine(buffer.baseY + cursorY)?.getCell(size.columns - 1);
  const isErased = last?.getChars() === "" && last.getWidth() === 1 && last.isAttributeDefault();
  return isErased ? `${place}${size.columns}H ` : `${place}1H${styledAt(buffer, cursorY, size.columns)}`;
}

/** Output that brings a new emulator of the same size to this one's state. */
export function snapshotOf(emulator: Emulator): string {
  const { xterm, screen, region, modes, pen, unfinished } = emulator;
  const { normal } = xterm.buffer;
  const own = xterm.modes;
  return [
    rowsOf(normal, emulator),
    screen.type === "alternate" && `${cursorOf(normal, emulator)}\x1b[?1049h${rowsOf(screen, emulator)}`,
    region && `\x1b[${region.top + 1};${region.bottom + 1}r`,
    own.originMode && "\x1b[?6h",
    cursorOf(screen, emulator, own.originMode ? region?.top : 0),
    `\x1b[?${CURSOR_MODE}l`,
    ...[...modes].map((mode) => `\x1b[?${mode}h`),
    own.applicationKeypadMode && "\x1b=",
    own.insertMode && "\x1b[4h",
    own.reverseWraparoundMode && "\x1b[?45h",
    !own.wraparoundMode && "\x1b[?7l",
    pen.sequence,
    unfinished,
  ]
    .filter(Boolean)
    .join("");
}
