import type { IBuffer, Terminal } from "@xterm/headless";
import { INPUT_MODES } from "../../../../lib/terminal/modes.ts";
import type { TerminalSize } from "../../../../lib/terminal/size.ts";
import { Pen } from "./pen.ts";
import type { createXterm } from "./xterm.ts";

/** How many rows are kept after they have scrolled off the top. */
export const HISTORY_ROWS = 1000;
export const CURSOR_MODE = 25;
const KEPT_MODES: readonly number[] = [...Object.values(INPUT_MODES), CURSOR_MODE];
/** At most one of these is on. */
const MOUSE_MODES: readonly number[] = [
  INPUT_MODES.mouseClicks,
  INPUT_MODES.mouseButtons,
  INPUT_MODES.mouseDrags,
  INPUT_MODES.mouseMoves,
];
/** Titles and links, which nothing shows and xterm.js would collect. */
const DROPPED_COMMANDS = [0, 1, 2, 8];
/** The answers to the queries for the colours of the text and of the background. */
const COLOURS = { 10: "ffff/ffff/ffff", 11: "0000/0000/0000" } as const;
/** The last letters of the sequences that xterm.js carries out in a loop, once for each of their count. */
const LOOPS = { overRows: "LMST", overColumns: "IZb" } as const;
const LONGEST_HELD = 4096;

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: they describe what drives a terminal
const LARGE_COUNT = /\x1b\[(\d{2,})([LMSTIZb])/g;
/** The beginning of a control sequence, a command string or another escape, at the end of the text. */
const UNFINISHED = /\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)$/;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: as above

/** Hears what happens to the normal screen, as it happens. Rows count from the top of the screen. */
export interface ScreenListener {
  /** A line feed has taken the cursor down to this row. */
  onLineFeed(row: number): void;
  /** The rows from `top` to `bottom` have moved up by one. If `top` is 0, the first has become row -1. */
  onScroll(top: number, bottom: number): void;
  onClear(): void;
}

/** A terminal's screen and modes. It adds what xterm.js does not tell of its state, and bounds its work. */
export class Emulator {
  readonly xterm: Terminal;
  readonly pen = new Pen();
  /** DEC's numbers of the modes that are on, among those that a watcher shares. */
  readonly modes = new Set([CURSOR_MODE]);
  /** The rows that scroll, if the program has narrowed them. */
  region: { readonly top: number; readonly bottom: number } | undefined;
  bells = 0;
  /** The beginning of an escape sequence whose end has not come. xterm.js has not seen it. */
  unfinished = "";
  listener: ScreenListener | undefined;
  #answers = "";
  #activeType = "normal";

  constructor(create: typeof createXterm, { columns, rows }: TerminalSize) {
    const windowOptions = { getWinSizeChars: true };
    this.xterm = create({ cols: columns, rows, scrollback: HISTORY_ROWS, logLevel: "off", windowOptions });
    this.#followState();
    this.#followScreen();
    this.#answerQueries();
    for (const command of DROPPED_COMMANDS) this.xterm.parser.registerOscHandler(command, () => true);
    // `write` lowers a large count. One that it has not recognised is ignored.
    for (const final of LOOPS.overRows + LOOPS.overColumns)
      this.xterm.parser.registerCsiHandler({ final }, ([count]) => Number(count) > this.#mostLoops(final));
  }

  get size(): TerminalSize {
    return { columns: this.xterm.cols, rows: this.xterm.rows };
  }

  get screen(): IBuffer {
    return this.xterm.buffer.active;
  }

  /** Applies a program's output at once, and returns the terminal's answers to the queries in it. */
  write(output: string): string {
    const text = this.unfinished + output;
    this.unfinished = UNFINISHED.exec(text.slice(-LONGEST_HELD))?.[0] ?? "";
    const whole = text
      .slice(0, text.length - this.unfinished.length)
      .replace(
        LARGE_COUNT,
        (_, count, final) => `\x1b[${Math.min(Number(count), this.#mostLoops(final))}${final}`,
      );
    this.#answers = "";
    if (whole === "") return "";
    // xterm.js puts off a write until a later turn of the event loop, unless it follows a user's input.
    this.xterm.input("", true);
    this.xterm.write(whole);
    return this.#answers;
  }

  resize({ columns, rows }: TerminalSize): void {
    this.region = undefined;
    this.xterm.resize(columns, rows);
  }

  #mostLoops(final: string): number {
    return LOOPS.overRows.includes(final) ? this.xterm.rows : this.xterm.cols;
  }

  /** Each handler returns false, so that xterm.js's own runs too. */
  #followState(): void {
    const { parser } = this.xterm;
    const observe = (
      id: Parameters<typeof parser.registerCsiHandler>[0],
      see: (params: (number | number[])[]) => void,
    ) =>
      parser.registerCsiHandler(id, (params) => {
        see(params);
        return false;
      });
    const setModes = (params: (number | number[])[], isOn: boolean): void => {
      for (const mode of params.flat().filter((each) => KEPT_MODES.includes(each))) {
        for (const off of MOUSE_MODES.includes(mode) ? MOUSE_MODES : [mode]) this.modes.delete(off);
        if (isOn) this.modes.add(mode);
      }
    };
    const reset = (modes: readonly number[]): void => {
      for (const mode of modes) this.modes.delete(mode);
      this.modes.add(CURSOR_MODE);
      this.pen.apply([0]);
      this.region = undefined;
    };
    observe({ prefix: "?", final: "h" }, (params) => setModes(params, true));
    observe({ prefix: "?", final: "l" }, (params) => setModes(params, false));
    observe({ final: "m" }, (params) => this.pen.apply(params));
    observe({ final: "r" }, ([first, last]) => {
      const { rows } = this.xterm;
      const [top, bottom] = [(Number(first) || 1) - 1, Math.min(Number(last) || rows, rows) - 1];
      if (bottom > top) this.region = { top, bottom };
    });
    observe({ intermediates: "!", final: "p" }, () =>
      reset([INPUT_MODES.applicationCursorKeys, INPUT_MODES.focus, INPUT_MODES.bracketedPaste]),
    );
    observe({ final: "J" }, ([part]) => Number(part) >= 2 && this.#normalListener?.onClear());
    parser.registerEscHandler({ final: "c" }, () => {
      reset(KEPT_MODES);
      this.listener?.onClear();
      // The reset makes a new screen active, which is reported as a scroll.
      this.#activeType = "";
      return false;
    });
    this.xterm.onBell(() => this.bells++);
  }

  get #normalListener(): ScreenListener | undefined {
    return this.#activeType === "normal" ? this.listener : undefined;
  }

  #followScreen(): void {
    this.xterm.onLineFeed(() => this.#normalListener?.onLineFeed(this.screen.cursorY));
    this.xterm.onScroll(() => {
      const { type } = this.screen;
      if (type === this.#activeType) {
        this.#normalListener?.onScroll(this.region?.top ?? 0, this.region?.bottom ?? this.xterm.rows - 1);
      } else {
        // This event also comes when the other screen becomes active.
        this.#activeType = type;
        this.region = undefined;
      }
    });
  }

  #answerQueries(): void {
    this.xterm.onData((answer) => {
      this.#answers += answer;
    });
    for (const [command, colour] of Object.entries(COLOURS))
      this.xterm.parser.registerOscHandler(Number(command), (data) => {
        if (data === "?") this.#answers += `\x1b]${command};rgb:${colour}\x1b\\`;
        return true;
      });
  }
}
