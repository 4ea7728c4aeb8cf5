// The terminal emulator. The build makes this a script of its own, which the page loads when it first shows a terminal.
import { Terminal } from "@xterm/xterm";
import { useCurrentWidths } from "../../lib/terminal/widths.ts";
import { documentWithSheets } from "./styles.ts";

/** The text is as large as lets every column be seen. Below the least size, the box scrolls. */
const FONT_PX = { least: 9, most: 14 } as const;
/** Of a character, in the usual monospaced fonts. */
const WIDTH_PER_HEIGHT = 0.61;
const PADDING_PX = 16;

/** Draws a terminal in the element, until the signal fires. */
export function openXterm(element: HTMLElement, signal: AbortSignal): Terminal {
  const terminal = new Terminal({
    allowProposedApi: true,
    documentOverride: documentWithSheets(signal),
    disableStdin: true,
    scrollback: 0,
    fontFamily: getComputedStyle(element).fontFamily,
  });
  useCurrentWidths(terminal.unicode);
  terminal.open(element);
  const fit = (): void => {
    const fitting = Math.floor((element.clientWidth - PADDING_PX) / terminal.cols / WIDTH_PER_HEIGHT);
    terminal.options.fontSize = Math.min(Math.max(fitting, FONT_PX.least), FONT_PX.most);
  };
  terminal.onResize(fit);
  window.addEventListener("resize", fit, { signal });
  fit();
  signal.addEventListener("abort", () => terminal.dispose());
  return terminal;
}
