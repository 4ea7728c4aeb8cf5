import { useEffect, useRef, useState } from "preact/hooks";
import { useSettled } from "../data/hooks.ts";

interface SearchProps {
  readonly label: string;
  /** What is in the address. */
  readonly value: string;
  /** Called once the typing pauses, since browsers limit how often the address may change. */
  readonly onSettle: (value: string) => void;
  /** Called with what has been typed so far, for the Enter and ↓ keys. */
  readonly onLeave?: (value: string) => void;
  /** Whether "/" leads to it from anywhere. A page has one such field. */
  readonly hasShortcut?: boolean;
}

export function Search({ label, value, onSettle, onLeave, hasShortcut = true }: SearchProps) {
  const [text, setText] = useState(value);
  const settled = useSettled(text);
  const input = useRef<HTMLInputElement>(null);
  const sent = useRef(value);
  const send = (next: string): void => {
    if (next === sent.current) return;
    sent.current = next;
    onSettle(next);
  };
  useEffect(() => send(settled), [settled]);
  useEffect(() => {
    if (value !== sent.current) setText(value);
    sent.current = value;
  }, [value]);
  useEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement)
        return;
      event.preventDefault();
      input.current?.focus();
      input.current?.select();
    };
    if (hasShortcut) addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    const typed = input.current?.value ?? text;
    send(typed);
    onLeave?.(typed);
  };
  return (
    <input
      ref={input}
      type="search"
      aria-label={label}
      placeholder={hasShortcut ? `${label}  ( / )` : label}
      maxLength={256}
      value={text}
      onInput={(event) => setText(event.currentTarget.value)}
      onKeyDown={onKeyDown}
    />
  );
}
