import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Live } from "../data/live.ts";
import { type OutputLine, useOutput } from "../data/output.ts";
import { Card, Empty, Notice, Time } from "./parts.tsx";

function Line({ line, scope }: { line: OutputLine; scope: string }) {
  // A line never changes, so it is formatted once.
  return useMemo(
    () => (
      <div class={line.ours ? "line muted" : "line"}>
        <Time wallMs={line.wallMs} />
        <span>
          {line.path !== scope && <b>{line.path.slice(scope.length + 1)} </b>}
          {line.text}
        </span>
      </div>
    ),
    [line, scope],
  );
}

export function Logs({ live, path, processes }: { live: Live; path: string; processes: number }) {
  const output = useOutput(live, path, processes);
  // Scrolling up holds the lines still, so that they can be read and copied.
  const [held, setHeld] = useState<readonly OutputLine[]>();
  const lines = held ?? output.lines;
  const box = useRef<HTMLDivElement>(null);
  const lastTopPx = useRef(0);

  useLayoutEffect(() => {
    if (held || !box.current || lines.length === 0) return;
    box.current.scrollTop = box.current.scrollHeight;
    lastTopPx.current = box.current.scrollTop;
  }, [held, lines]);
  const onScroll = ({ scrollTop, scrollHeight, clientHeight }: HTMLElement): void => {
    if (scrollHeight - scrollTop - clientHeight < 4) setHeld(undefined);
    else if (scrollTop < lastTopPx.current) setHeld(lines);
    lastTopPx.current = scrollTop;
  };

  const toggle = (
    <button type="button" class="small" onClick={() => setHeld(held ? undefined : lines)}>
      {held ? "Follow" : "Pause"}
    </button>
  );
  return (
    <Card title="Output" tools={toggle}>
      {output.problem && <Notice tone="warn">The output is not being followed: {output.problem}.</Notice>}
      <div
        ref={box}
        class="output"
        role="log"
        aria-live="off"
        aria-label="Lines of output"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
        tabIndex={0}
        onScroll={(event) => onScroll(event.currentTarget)}
      >
        {lines.length === 0 && <Empty>No output yet.</Empty>}
        {lines.map((line) => (
          <Line key={line.id} line={line} scope={path} />
        ))}
      </div>
    </Card>
  );
}
