/** The codes that begin a colour of several numbers: for the text, the background and the underline. */
const LONG_COLOURS = [38, 48, 58];
const HIGHEST_CODE = 107;

/** The style in which the next character will be written, kept as the codes that would set it again. */
export class Pen {
  /** The last use of each code, in order of use. */
  readonly #codes = new Map<number, string>();

  /** Takes the parameters of an SGR sequence. A list holds those that followed the one before it with colons. */
  apply(params: readonly (number | number[])[]): void {
    for (let at = 0; at < params.length; at++) {
      const [code, next] = [Number(params[at]), params[at + 1]];
      let text = String(code);
      if (Array.isArray(next)) {
        text += `:${next.map((part) => (part < 0 ? "" : part)).join(":")}`;
        at += 1;
      } else if (LONG_COLOURS.includes(code)) {
        const more = next === 2 ? 4 : 2;
        text = params.slice(at, at + more + 1).join(";");
        at += more;
      }
      this.#codes.delete(code);
      if (code === 0) this.#codes.clear();
      else if (code <= HIGHEST_CODE) this.#codes.set(code, text);
    }
  }

  get sequence(): string {
    return ["0", ...this.#codes.values()].map((code) => `\x1b[${code}m`).join("");
  }
}
