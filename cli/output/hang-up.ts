import { closeSync, openSync } from "node:fs";
import { devNull } from "node:os";
import { isatty } from "node:tty";

/**
 * At exit Node.js restores each terminal's settings, and aborts if the terminal has been closed. It skips a
 * descriptor that has become another file. One that is merely closed would be taken by the next file that is opened.
 */
export function surviveHangUp(): void {
  if (process.platform === "win32") return;
  const terminals = [0, 1, 2].filter((fd) => isatty(fd));
  process.on("exit", () => {
    for (const fd of terminals.filter((each) => !isatty(each))) {
      closeSync(fd);
      openSync(devNull, "r+");
    }
  });
}
