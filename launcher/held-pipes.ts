import { closeSync, constants, openSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { StateFolder } from "../lib/instance/state-folder.ts";

/**
 * Keeps the children's pipes open between one supervisor and the next. A pipe forgets what it holds when
 * its last holder goes, which would lose the last words of a child that ends in that time.
 */
export class HeldPipes {
  readonly #folder: StateFolder;
  #fds: number[] = [];

  constructor(folder: StateFolder) {
    this.#folder = folder;
  }

  hold(): void {
    if (this.#fds.length > 0) return;
    try {
      for (const entry of readdirSync(this.#folder.pipesFolder, { recursive: true, withFileTypes: true })) {
        if (entry.isFIFO())
          this.#fds.push(
            openSync(join(entry.parentPath, entry.name), constants.O_RDONLY | constants.O_NONBLOCK),
          );
      }
    } catch {
      // Nothing may keep the next supervisor from starting.
    }
  }

  release(): void {
    for (const fd of this.#fds.splice(0)) closeSync(fd);
  }
}
