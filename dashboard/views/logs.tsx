// A child's newest output, which follows what it prints.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Live } from "../data/live.ts";
import { type OutputLine, useOutput } from "../data/output.ts";
import { outputLink } from "../model/route.ts";
import { LogBox, LogLines } from "./log-lines.tsx";
import { Empty, Notice, Sentence } from "./parts.tsx";

export function FollowedOutput({ live, path }: { live: Live; path: string }) {
  const output = useOutput(live, path);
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
    if (scrollTop === lastTopPx.current) return;
    if (scrollHeight - scrollTop - clientHeight < 4) setHeld(undefined);
    else if (scrollTop < lastTopPx.current) setHeld(lines);
    lastTopPx.current = scrollTop;
  };

  const [first] = lines;
  return (
    <>
      {output.failure && live.connection === "live" && (
        <Notice tone="warn">
          The output is not being followed: <Sentence text={output.failure} />.
        </Notice>
      )}
      <div class="followed">
        <button type="button" class="small" onClick={() => setHeld(held ? undefined : lines)}>
          {held ? "Follow" : "Pause"}
        </button>
        <LogBox box={box} onScroll={onScroll}>
          {first ? (
            <a class="edge" href={outputLink(path, first.wallMs - 1)}>
              Look further back
            </a>
          ) : (
            <Empty>
              {live.connection === "live" && !output.failure
                ? "Waiting for output…"
                : "The output has not been read."}
            </Empty>
          )}
          <LogLines lines={lines} scope={path} />
        </LogBox>
      </div>
    </>
  );
}
