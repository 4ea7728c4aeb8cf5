// A pseudo console, which Windows also calls ConPTY. It turns a program's console calls into escape sequences.
import { closeSync } from "node:fs";
import type { TerminalSize } from "../../terminal/size.ts";
import type { PseudoTerminal } from "../os.ts";
import type { Api } from "./api.ts";
import { openInput, openOutput } from "./pipes.ts";

const CREATE = "int32_t CreatePseudoConsole(uint32_t, intptr_t, intptr_t, uint32_t, void *)";
/** How long a console that is being closed gets to draw its last frame. */
const LAST_FRAME = { waits: 40, eachMs: 5 } as const;

/** A COORD, which is passed as one word. */
function coordOf({ columns, rows }: TerminalSize): number {
  return (rows << 16) | columns;
}

export function openTerminal(
  api: Api,
  scratch: Buffer,
  size: TerminalSize,
  onData: (bytes: Buffer) => void,
): PseudoTerminal {
  const { kernel } = api;
  if (!kernel.has(CREATE)) throw new Error("`tty` needs Windows 10 version 1809 or later");
  const input = openInput(api);
  const output = openOutput(api, scratch, onData);
  const theirs = [input.theirs, output.theirs];
  const made = new BigInt64Array(1);
  const result = kernel.call(CREATE, coordOf(size), ...theirs.map((fd) => api.handleOf(fd)), 0, made);
  for (const fd of theirs) closeSync(fd);
  const closePipes = (): void => {
    input.ours.close();
    output.ours.close();
  };
  if (result < 0) {
    closePipes();
    throw new Error(`Windows has no pseudo console to give it (error 0x${(result >>> 0).toString(16)})`);
  }
  const device = Number(made[0]);
  return {
    device,
    write: (bytes) => input.ours.write(bytes),
    resize: (next) =>
      void kernel.call("int32_t ResizePseudoConsole(intptr_t, uint32_t)", device, coordOf(next)),
    close() {
      // Before Windows 11 24H2, this call returns only when the console's last output has been read.
      kernel.begin("void ClosePseudoConsole(intptr_t)", device);
      for (let waits = 0; waits < LAST_FRAME.waits && !output.hasEnded(); waits++) {
        output.ours.drain();
        kernel.call("void Sleep(uint32_t)", LAST_FRAME.eachMs);
      }
      output.ours.drain();
      closePipes();
    },
  };
}
