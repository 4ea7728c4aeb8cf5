// A pseudo console, which Windows also calls ConPTY. It turns a program's console calls into escape sequences.
//
// A conhost.exe serves it for as long as its three pipes are open: input, output, and a signal pipe that carries the
// resizes. No call gives out the last. But an HPCON points to a structure whose first member is that pipe's handle.
// Microsoft publishes the structure in src/winconpty/winconpty.h of microsoft/terminal, as an ABI shared with Windows.
import { closeSync } from "node:fs";
import type { TerminalSize } from "../../terminal/size.ts";
import type { PseudoTerminal, TerminalRequest } from "../os.ts";
import { type Api, type Handle, OWN_PROCESS } from "./api.ts";
import type { HandleStore } from "./handle-store.ts";
import { openLastingPipe } from "./lasting-pipes.ts";
import { openInput, openOutput } from "./pipes.ts";

const CREATE = "int32_t CreatePseudoConsole(uint32_t, intptr_t, intptr_t, uint32_t, void *)";
/** How long a console that is being closed gets to draw its last frame. */
const LAST_FRAME = { waits: 40, eachMs: 5 } as const;
const FILE_TYPE_PIPE = 3;
/** The structure has three members. The rest is room for any that Windows may add. */
const STRUCTURE_WORDS = 16;

interface PseudoConsole {
  /** Its HPCON. One that was inherited has none, and takes no new process. */
  readonly device: number;
  resize(coord: number): void;
  close(): void;
}

/** The names in the store of the pipes of a run's terminal. */
export function terminalKeys(run: number): Record<"input" | "output" | "signal", string> {
  return {
    input: `terminal ${run} input`,
    output: `terminal ${run} output`,
    signal: `terminal ${run} signal`,
  };
}

/** A COORD, which is passed as one word. */
function coordOf({ columns, rows }: TerminalSize): number {
  return (rows << 16) | columns;
}

/** Undefined if the HPCON is not what it has always been. This way of reading it fails, where a plain read would crash. */
function signalPipeOf({ kernel }: Api, device: number): Handle | undefined {
  const first = new BigInt64Array(1);
  const read = "int ReadProcessMemory(intptr_t, intptr_t, void *, size_t, void *)";
  if (!kernel.call(read, OWN_PROCESS, device, first, first.byteLength, null)) return undefined;
  const handle = Number(first[0]);
  return kernel.call("uint32_t GetFileType(intptr_t)", handle) === FILE_TYPE_PIPE ? handle : undefined;
}

function createConsole(
  api: Api,
  store: HandleStore,
  { run, size }: TerminalRequest,
  fds: number[],
): PseudoConsole {
  const { kernel } = api;
  const made = new BigInt64Array(1);
  const result = kernel.call(CREATE, coordOf(size), ...fds.map((fd) => api.handleOf(fd)), 0, made);
  if (result < 0)
    throw new Error(`Windows has no pseudo console to give it (error 0x${(result >>> 0).toString(16)})`);
  const device = Number(made[0]);
  const signal = signalPipeOf(api, device);
  const release = signal === undefined ? undefined : store.keep(terminalKeys(run).signal, signal);
  return {
    device,
    resize: (coord) => void kernel.call("int32_t ResizePseudoConsole(intptr_t, uint32_t)", device, coord),
    close() {
      release?.();
      // Before Windows 11 24H2, this call returns only when the console's last output has been read.
      kernel.begin("void ClosePseudoConsole(intptr_t)", device);
    },
  };
}

/** Undefined if the last supervisor left none for this run. */
function inheritConsole(api: Api, store: HandleStore, run: number): PseudoConsole | undefined {
  const [signal] = store.take(terminalKeys(run).signal);
  if (!signal) return undefined;
  const structure = new BigInt64Array(STRUCTURE_WORDS).fill(BigInt(signal.handle), 0, 1);
  return {
    device: 0,
    resize: (coord) =>
      void api.kernel.call("int32_t ResizePseudoConsole(void *, uint32_t)", structure, coord),
    close() {
      signal.release();
      api.close(signal.handle);
    },
  };
}

export function openTerminal(
  api: Api,
  store: HandleStore,
  scratch: Buffer,
  request: TerminalRequest,
  onData: (bytes: Buffer) => void,
): PseudoTerminal {
  const { kernel } = api;
  if (!kernel.has(CREATE)) throw new Error("`tty` needs Windows 10 version 1809 or later");
  const keys = terminalKeys(request.run);
  const input = openLastingPipe(api, store, { key: keys.input, use: "input" }, (ends) =>
    openInput(api, ends),
  );
  const output = openLastingPipe(api, store, { key: keys.output, use: "output" }, (ends) =>
    openOutput(api, scratch, onData, ends),
  );
  const theirs = [input.theirs, output.theirs];
  const closePipes = (): void => {
    input.ours.close();
    output.ours.close();
  };
  let pseudoConsole: PseudoConsole;
  try {
    pseudoConsole = inheritConsole(api, store, request.run) ?? createConsole(api, store, request, theirs);
  } catch (error) {
    closePipes();
    throw error;
  } finally {
    for (const fd of theirs) closeSync(fd);
  }
  return {
    device: pseudoConsole.device,
    write: (bytes) => input.ours.write(bytes),
    resize: (size) => pseudoConsole.resize(coordOf(size)),
    close() {
      pseudoConsole.close();
      for (let waits = 0; waits < LAST_FRAME.waits && !output.hasEnded(); waits++) {
        output.ours.drain();
        kernel.call("void Sleep(uint32_t)", LAST_FRAME.eachMs);
      }
      output.ours.drain();
      closePipes();
    },
  };
}
