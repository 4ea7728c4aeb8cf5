import { emitKeypressEvents, type Key } from "node:readline";
import { paint, restoreAtEnd } from "./terminal.ts";
import { wrap } from "./width.ts";

/** The alternate screen, with no cursor, on which a line that is too long is cut rather than wrapped. */
const ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE = "\x1b[?7h\x1b[?25h\x1b[?1049l";

export interface View {
  /** The first line is a header, which stays while the others scroll. It is asked again after a resize. */
  lines(): string[];
  readonly footer: string;
}

/** Takes over the terminal to show a view that changes, and gives it back however the process ends. */
export class Screen {
  readonly #onQuit: () => void;
  #view: View | undefined;
  #top = 0;
  #entered = false;

  constructor(onQuit: () => void) {
    this.#onQuit = onQuit;
    restoreAtEnd(() => this.#leave());
    if (process.platform !== "win32") process.once("SIGTSTP", this.#suspend);
    process.stdout.on("resize", () => this.#draw());
    if (!process.stdin.isTTY) return;
    emitKeypressEvents(process.stdin);
    process.stdin.on("keypress", (_, key: Key) => this.#press(key)).on("error", onQuit);
  }

  show(view: View): void {
    this.#view = view;
    this.#enter();
    this.#draw();
  }

  close(): void {
    this.#view = undefined;
    this.#leave();
  }

  /** With no listener left, the signal stops us inside `kill`, which returns at the shell's `fg`. */
  readonly #suspend = (): void => {
    this.#leave();
    process.off("SIGTSTP", this.#suspend).kill(0, "SIGTSTP");
    process.once("SIGTSTP", this.#suspend);
    if (this.#view) this.show(this.#view);
  };

  #enter(): void {
    if (this.#entered) return;
    this.#entered = true;
    if (process.stdin.isTTY) process.stdin.setRawMode(true).resume();
    process.stdout.write(ENTER);
  }

  #leave(): void {
    if (!this.#entered) return;
    this.#entered = false;
    process.stdout.write(LEAVE);
    if (process.stdin.isTTY) process.stdin.setRawMode(false).pause();
  }

  #press({ name = "", ctrl }: Key): void {
    const page = this.#room;
    const far = Number.MAX_SAFE_INTEGER;
    const moves = {
      up: -1,
      k: -1,
      down: 1,
      j: 1,
      pageup: -page,
      pagedown: page,
      space: page,
      home: -far,
      end: far,
    };
    if (name === "q" || (ctrl && (name === "c" || name === "d"))) this.#onQuit();
    else if (ctrl && name === "z" && process.platform !== "win32") this.#suspend();
    else if (Object.hasOwn(moves, name)) {
      this.#top += moves[name as keyof typeof moves];
      this.#draw();
    }
  }

  /** The lines between the header and the footer. */
  get #room(): number {
    return Math.max((process.stdout.rows || 24) - 2, 1);
  }

  #draw(): void {
    if (!this.#view || !this.#entered) return;
    const [header = "", ...body] = this.#view.lines();
    this.#top = Math.max(Math.min(this.#top, body.length - this.#room), 0);
    const shown = body.slice(this.#top, this.#top + this.#room);
    const place =
      shown.length < body.length &&
      `${this.#top + 1}-${this.#top + shown.length} of ${body.length}, arrows scroll`;
    const notes = [this.#view.footer, place, process.stdin.isTTY ? "q quits" : "Ctrl-C quits"];
    const [footer] = wrap(notes.filter(Boolean).join("  "), process.stdout.columns || 80);
    // Each line is erased just before it is written, since clearing the whole screen would flicker.
    const lines = [header, ...shown].map((line) => `\x1b[K${line}\r\n`);
    process.stdout.write(`\x1b[H${lines.join("")}\x1b[J${paint("dim", footer)}`);
  }
}
