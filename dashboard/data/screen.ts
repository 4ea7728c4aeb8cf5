// A child's terminal: the frames that draw it, and the keys that go back.
import type { Terminal } from "@xterm/xterm";
import { RESET_INPUT_MODES } from "../../lib/terminal/modes.ts";
import { inPalette } from "../model/palette.ts";
import type { openXterm } from "../xterm/main.ts";
import { type Api, failureOf, READ_TIMEOUT_MS } from "./api.ts";
import { keepReading } from "./streams.ts";

const XTERM_SCRIPT: string = "/dashboard/xterm.js";
/** What one call types. It is well within the supervisor's limit, whatever the characters are. */
const MOST_CHARACTERS = 8192;

export async function loadXterm(): Promise<typeof openXterm> {
  return (await import(XTERM_SCRIPT)).openXterm;
}

/** Draws each run's screen in turn. `report` gets the run that is shown, or why none is. */
export function followScreen(
  api: Api,
  path: string,
  terminal: Terminal,
  signal: AbortSignal,
  report: (state: { run: number } | { failure: string }) => void,
): Promise<void> {
  const read = async (follow: boolean): Promise<void> => {
    const request = { path, withInputModes: api.canControl, noFollow: !follow };
    let isFirst = true;
    for await (const { run, size, drawing } of api.supervisor.watchScreen(request, { signal })) {
      if (size) terminal.resize(size.columns, size.rows);
      if (isFirst) {
        terminal.write(RESET_INPUT_MODES);
        report({ run });
      }
      isFirst = false;
      await new Promise<void>((resolve) =>
        terminal.write(inPalette(new TextDecoder().decode(drawing)), resolve),
      );
    }
    if (follow) report({ failure: "its run has ended" });
  };
  return keepReading(signal, read, (error) => report({ failure: failureOf(error) }));
}

/** Returns a function that types into one run, in order. After a failure, what was still waiting is dropped. */
export function typistOf(
  api: Api,
  path: string,
  run: number,
  onFailure: (why: string) => void,
): (text: string) => void {
  let waiting: string[] = [];
  let isSending = false;
  const sendAll = async (): Promise<void> => {
    isSending = true;
    try {
      while (waiting.length > 0) {
        const text = waiting.splice(0, MOST_CHARACTERS).join("");
        await api.supervisor.sendKeys({ path, run, text }, { timeoutMs: READ_TIMEOUT_MS });
      }
    } catch (error) {
      waiting = [];
      onFailure(failureOf(error));
    }
    isSending = false;
  };
  return (text) => {
    waiting = waiting.concat([...text]);
    if (!isSending) void sendAll();
  };
}
