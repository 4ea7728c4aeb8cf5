import { sleep } from "../../../../lib/async/wait.ts";
import type { TerminalSize } from "../../../../lib/terminal/size.ts";
import { Painter, type View } from "./painter.ts";
import type { Terminal } from "./terminal.ts";

const SHORTEST_GAP_MS = 15;
/** All of a terminal's watchers together take about one part in this many of the supervisor's time. */
const GAP_PER_WORK = 5;
/** How long a program may hold back the screen while it draws, with the mode for synchronised output. */
const LONGEST_HOLD_MS = 200;

export interface Frame {
  readonly size: TerminalSize;
  readonly drawing: Buffer;
}

/** The present screen, and then its changes until the terminal closes. A frame is drawn only when it is asked for. */
export async function* framesOf(terminal: Terminal, view: View, signal: AbortSignal): AsyncGenerator<Frame> {
  const { emulator } = terminal;
  const painter = new Painter(emulator, view);
  terminal.watchers += 1;
  try {
    while (!signal.aborted) {
      const { version, isClosed } = terminal;
      const { size } = view;
      const begunAtMs = performance.now();
      const drawing = painter.next();
      const workMs = performance.now() - begunAtMs;
      if (drawing !== "") yield { size: emulator.size, drawing: Buffer.from(drawing) };
      if (isClosed) return;
      await sleep(Math.max(SHORTEST_GAP_MS, workMs * GAP_PER_WORK * terminal.watchers), signal);
      await terminal.changed.until(
        () => terminal.version !== version || view.size !== size || terminal.isClosed,
        signal,
      );
      for (
        let heldMs = 0;
        heldMs < LONGEST_HOLD_MS && emulator.xterm.modes.synchronizedOutputMode;
        heldMs += SHORTEST_GAP_MS
      )
        await sleep(SHORTEST_GAP_MS, signal);
    }
  } finally {
    terminal.watchers -= 1;
  }
}
