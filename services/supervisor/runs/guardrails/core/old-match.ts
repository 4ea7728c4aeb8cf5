// Tells a terminal's new output from its redrawing of a line that matched before anyone was looking.

/** A screen is cleared and drawn again within this time. */
const REDRAW_MS = 1000;

/** A line that was on the screen when a pattern began to be tried. */
export class OldMatch {
  #goneAtMs: number | undefined;

  /** Call it at each output. Says whether the line had left the screen for good before that output. */
  isOver(isOnScreen: () => boolean, nowMs: number): boolean {
    if (this.#goneAtMs !== undefined && nowMs - this.#goneAtMs >= REDRAW_MS) return true;
    this.#goneAtMs = isOnScreen() ? undefined : (this.#goneAtMs ?? nowMs);
    return false;
  }
}
