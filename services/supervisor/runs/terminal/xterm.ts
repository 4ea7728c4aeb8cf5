// The build makes this a module of its own, so that a supervisor loads it only once it has a child with `tty`.
import xterm, { type Terminal } from "@xterm/headless";
import { useCurrentWidths } from "../../../../lib/terminal/widths.ts";

export function createXterm(options: ConstructorParameters<typeof Terminal>[0]): Terminal {
  const terminal = new xterm.Terminal({ ...options, allowProposedApi: true });
  useCurrentWidths(terminal.unicode);
  return terminal;
}
