import { INPUT_MODES } from "../../../../lib/terminal/modes.ts";
import type { TerminalSize } from "../../../../lib/terminal/size.ts";
import { CURSOR_MODE, type Emulator } from "./emulator.ts";
import { type Mask, maskedRows, styledAt } from "./rows.ts";

export interface View {
  /** The size of the watcher's own terminal. Without it, nothing is cut. Setting it draws everything afresh. */
  size?: TerminalSize;
  /** Whether the watcher types, so that its keyboard and mouse must send what the program expects. */
  readonly types: boolean;
  readonly mask?: Mask;
}

/**
 * Draws a screen on one watcher's terminal. The program's own output never gets there, so it cannot set the
 * clipboard or draw an answer from that terminal, and a slow watcher only sees fewer frames.
 */
export class Painter {
  readonly #emulator: Emulator;
  readonly #view: View;
  #rows: string[] = [];
  #layout: readonly unknown[] = [];
  #cursor = "";
  #modes = new Set<number>();
  #hasApplicationKeypad = false;
  #bells: number;

  constructor(emulator: Emulator, view: View) {
    this.#emulator = emulator;
    this.#view = view;
    this.#bells = emulator.bells;
  }

  /** What brings the watcher's terminal up to date. It is empty if nothing has changed. */
  next(): string {
    const { screen, size, modes, bells } = this.#emulator;
    const { size: own = size, mask } = this.#view;
    const [columns, rows] = [Math.min(own.columns, size.columns), Math.min(own.rows, size.rows)];
    // A watcher with fewer rows sees those around the cursor.
    const top = Math.max(screen.cursorY + 1 - rows, 0);
    const masked = mask && maskedRows(screen, size.columns, [top, size.rows - 1], mask);
    const layout = [this.#view.size, size.columns, size.rows];
    let drawing = "";
    if (layout.some((part, at) => part !== this.#layout[at])) {
      drawing = "\x1b[0m\x1b[H\x1b[2J";
      [this.#layout, this.#rows] = [layout, []];
    }
    for (let row = 0; row < rows; row++) {
      const text = masked?.get(top + row)?.slice(0, columns) ?? styledAt(screen, top + row, columns);
      if (text !== (this.#rows[row] ?? "")) drawing += `\x1b[${row + 1}H\x1b[2K${text}`;
      this.#rows[row] = text;
    }
    const column = Math.min(screen.cursorX + 1, columns);
    const cursor = `\x1b[${screen.cursorY - top + 1};${column}H\x1b[?25${modes.has(CURSOR_MODE) ? "h" : "l"}`;
    // Wrapping is off meanwhile, in case the watcher's terminal takes a character to be wider than we do.
    if (drawing !== "") drawing = `\x1b[?25l\x1b[?7l${drawing}\x1b[?7h`;
    if (drawing !== "" || cursor !== this.#cursor) drawing += cursor;
    if (bells !== this.#bells) drawing += "\x07";
    [this.#cursor, this.#bells] = [cursor, bells];
    return this.#view.types ? drawing + this.#modeChanges() : drawing;
  }

  #modeChanges(): string {
    const { modes, xterm } = this.#emulator;
    const { applicationKeypadMode } = xterm.modes;
    const all = Object.values(INPUT_MODES);
    // Turning off one of the mouse's modes turns them all off, so that comes first.
    const changes = [
      ...all.filter((mode) => this.#modes.has(mode) && !modes.has(mode)).map((mode) => `\x1b[?${mode}l`),
      ...all.filter((mode) => !this.#modes.has(mode) && modes.has(mode)).map((mode) => `\x1b[?${mode}h`),
    ];
    if (applicationKeypadMode !== this.#hasApplicationKeypad)
      changes.push(applicationKeypadMode ? "\x1b=" : "\x1b>");
    [this.#modes, this.#hasApplicationKeypad] = [new Set(modes), applicationKeypadMode];
    return changes.join("");
  }
}
