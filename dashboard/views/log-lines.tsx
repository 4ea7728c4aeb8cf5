import type { ComponentChildren, Ref } from "preact";
import { useMemo } from "preact/hooks";
import type { OutputLine } from "../data/output.ts";
import { outputLink } from "../model/route.ts";
import { type Drawn, drawLine, type Style } from "../model/terminal.ts";
import { Time } from "./parts.tsx";
import { Spans } from "./terminal.tsx";

interface LinesProps {
  readonly lines: readonly OutputLine[];
  /** The path that they are at or under. */
  readonly scope: string;
  /** What was searched for. */
  readonly marked?: string;
  /** Lines of this time are pointed out. */
  readonly atMs?: number;
}

function lineOf(line: OutputLine, { spans }: Drawn, { scope, marked, atMs }: LinesProps) {
  const { id, path, wallMs, ours } = line;
  const name =
    scope === "" ? path : path[scope.length] === "/" ? path.slice(scope.length + 1) : path.split("/").at(-1);
  return (
    <div key={id} class={["line", ours && "muted", wallMs === atMs && "pointed"].filter(Boolean).join(" ")}>
      <a href={outputLink(scope, wallMs)} tabIndex={marked ? 0 : -1} title="Show the lines around this one">
        <Time wallMs={wallMs} />
      </a>
      <span>
        {path !== scope && <b>{name} </b>}
        <Spans spans={spans} marked={marked} />
      </span>
    </div>
  );
}

export function LogLines(props: LinesProps) {
  // A line never changes, so it is drawn once.
  const drawings = useMemo(() => new WeakMap<OutputLine, { style: Style; view: ComponentChildren }>(), []);
  const views = useMemo(() => {
    // A colour goes on into a child's next line, which among a search's results is not the next that is shown.
    const styles = new Map<string, Style>();
    return props.lines.map((line) => {
      let drawing = drawings.get(line);
      if (!drawing) {
        const drawn = drawLine(line.text, props.marked ? undefined : styles.get(line.path));
        drawing = { style: drawn.style, view: lineOf(line, drawn, props) };
        drawings.set(line, drawing);
      }
      styles.set(line.path, drawing.style);
      return drawing.view;
    });
  }, [props.lines]);
  return <>{views}</>;
}

export function LogBox(props: {
  box: Ref<HTMLDivElement>;
  onScroll: (box: HTMLElement) => void;
  children: ComponentChildren;
}) {
  return (
    <div
      ref={props.box}
      class="output"
      role="log"
      aria-live="off"
      aria-label="Lines of output"
      // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
      tabIndex={0}
      onScroll={(event) => props.onScroll(event.currentTarget)}
    >
      {props.children}
    </div>
  );
}
