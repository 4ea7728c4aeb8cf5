// A child's live terminal. It takes keys only after an admin has asked for that, so that none goes astray.
import type { Terminal } from "@xterm/xterm";
import { useEffect, useRef, useState } from "preact/hooks";
import { useTask } from "../data/hooks.ts";
import type { Live } from "../data/live.ts";
import { followScreen, loadXterm, typistOf } from "../data/screen.ts";
import { Card, Notice, Sentence } from "./parts.tsx";

/** What Ctrl-] sends. The terminal takes Tab, so someone with no mouse needs another way out. */
const LEAVE_KEY = "\x1d";

export function Screen({ live, path }: { live: Live; path: string }) {
  const { api } = live;
  const box = useRef<HTMLDivElement>(null);
  const toggle = useRef<HTMLButtonElement>(null);
  const [terminal, setTerminal] = useState<Terminal>();
  const [shown, setShown] = useState<{ run?: number; failure?: string }>({});
  /** The run that is being typed into. */
  const [typedRun, setTypedRun] = useState<number>();
  const [typingFailure, setTypingFailure] = useState<string>();
  const isTyping = typedRun !== undefined && typedRun === shown.run;

  const open = async (signal: AbortSignal): Promise<void> => {
    try {
      const openXterm = await loadXterm();
      if (box.current && !signal.aborted) setTerminal(openXterm(box.current, signal));
    } catch {
      setShown({ failure: "its script could not be loaded, so reload the page" });
    }
  };
  useTask(true, open, []);
  useTask(live.isVisible, async (signal) => terminal && followScreen(api, path, terminal, signal, setShown), [
    api,
    path,
    terminal,
  ]);
  useEffect(() => {
    if (!terminal) return;
    terminal.options.disableStdin = !isTyping;
    terminal.attachCustomKeyEventHandler(() => isTyping);
    if (!isTyping) return;
    const type = typistOf(api, path, typedRun, (why) => {
      setTypingFailure(why);
      setTypedRun(undefined);
    });
    const keys = terminal.onData((text) => {
      if (text !== LEAVE_KEY) return type(text);
      setTypedRun(undefined);
      toggle.current?.focus();
    });
    terminal.focus();
    return () => keys.dispose();
  }, [api, terminal, isTyping]);

  const onToggle = (): void => {
    setTypingFailure(undefined);
    setTypedRun(isTyping ? undefined : shown.run);
  };
  const tools = api.canControl && shown.run !== undefined && (
    <button type="button" class="small" ref={toggle} onClick={onToggle}>
      {isTyping ? "Stop typing (Ctrl-])" : "Type"}
    </button>
  );
  return (
    <Card title="Terminal" tools={tools}>
      {shown.failure && (
        <Notice tone="warn">
          The terminal is not live: <Sentence text={shown.failure} />.
        </Notice>
      )}
      {typingFailure && (
        <Notice tone="bad">
          Your last keys were not confirmed: <Sentence text={typingFailure} />.
        </Notice>
      )}
      <div class={`screen ${isTyping ? "typing" : ""} ${shown.run === undefined ? "old" : ""}`} ref={box} />
    </Card>
  );
}
