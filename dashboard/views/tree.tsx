import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Child } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { useBrowserValue } from "../data/hooks.ts";
import { formatBytes, formatMessage, formatPercent } from "../model/format.ts";
import { linkTo } from "../model/route.ts";
import { ancestorsOf, isProcess, type Row, rowsOf, statusOf } from "../model/tree.ts";
import { Badge, Empty } from "./parts.tsx";

/** As in tree.css. Every row is this high, so only those in view need to exist. */
const ROW_PX = 32;
const SPARE_ROWS = 10;

interface RowProps {
  readonly row: Row;
  readonly index: number;
  readonly selected: boolean;
  readonly atCursor: boolean;
  readonly onToggle: () => void;
}

function TreeRow({ row, index, selected, atCursor, onToggle }: RowProps) {
  const { child, name, depth, expanded, cpuPercent, memoryBytes, troubled } = row;
  const open = (event: MouseEvent): void => {
    if (event.target instanceof Element && event.target.matches(".twisty[data-open]")) onToggle();
    else location.hash = linkTo(child.path);
  };
  return (
    // biome-ignore lint/a11y: the tree keeps the focus and takes the keys, as aria-activedescendant allows
    <div
      id={`row-${child.path}`}
      role="treeitem"
      class={atCursor ? "row cursor" : "row"}
      style={{ top: `${index * ROW_PX}px`, "--depth": depth }}
      aria-level={depth + 1}
      aria-expanded={expanded}
      aria-selected={selected}
      title={child.detail ? `${child.path}: ${formatMessage(child.detail)}` : child.path}
      onClick={open}
    >
      <span class="name">
        <span class="twisty" data-open={expanded === undefined ? undefined : String(expanded)} />
        <span class={isProcess(child) ? "label" : "label group"}>{name}</span>
        {child.strategy && <span class="chip">{child.strategy}</span>}
        {expanded === false && troubled > 0 && <span class="count bad">{troubled}</span>}
      </span>
      <Badge {...statusOf(child)} />
      <span class="figure">{child.restarts || ""}</span>
      <span class="figure wide">{memoryBytes > 0 && formatPercent(cpuPercent)}</span>
      <span class="figure wide">{memoryBytes > 0 && formatBytes(memoryBytes)}</span>
    </div>
  );
}

/** Makes "/" lead to the filter from anywhere on the page. */
function useFilterKey() {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.select();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  return input;
}

export function Tree({ all, selected }: { all: readonly Child[]; selected?: string }) {
  const [collapsed, setCollapsed] = useState<ReadonlySet<string>>(new Set());
  const [filter, setFilter] = useState("");
  const [cursorPath, setCursorPath] = useState(selected);
  const [scrollPx, setScrollPx] = useState(0);
  const windowPx = useBrowserValue(window, "resize", () => innerHeight);
  const rows = useMemo(() => rowsOf(all, collapsed, filter), [all, collapsed, filter]);
  const cursor = Math.max(
    rows.findIndex(({ child }) => child.path === cursorPath),
    0,
  );
  const list = useRef<HTMLDivElement>(null);
  const input = useFilterKey();

  useEffect(() => {
    if (selected) setCursorPath(selected);
  }, [selected]);
  useLayoutEffect(() => {
    if (cursorPath) document.getElementById(`row-${cursorPath}`)?.scrollIntoView({ block: "nearest" });
  }, [cursorPath]);

  const toggle = (path: string): void => {
    const next = new Set(collapsed);
    if (!next.delete(path)) next.add(path);
    setCollapsed(next);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const row = rows[cursor];
    if (!row || event.altKey || event.ctrlKey || event.metaKey) return;
    const { path } = row.child;
    const moveTo = (index: number): void =>
      setCursorPath(rows[Math.min(Math.max(index, 0), rows.length - 1)]?.child.path);
    const page = Math.floor((list.current?.clientHeight ?? 0) / ROW_PX);
    const actions: Record<string, () => void> = {
      ArrowDown: () => moveTo(cursor + 1),
      ArrowUp: () => moveTo(cursor - 1),
      PageDown: () => moveTo(cursor + page),
      PageUp: () => moveTo(cursor - page),
      Home: () => moveTo(0),
      End: () => moveTo(rows.length),
      ArrowRight: () => (row.expanded === false ? toggle(path) : row.expanded && moveTo(cursor + 1)),
      ArrowLeft: () =>
        row.expanded && !filter ? toggle(path) : setCursorPath(ancestorsOf(path).at(-1) ?? path),
      Enter: () => location.assign(linkTo(path)),
    };
    if (actions[event.key]) event.preventDefault();
    actions[event.key]?.();
  };
  const onFilterKey = (event: KeyboardEvent): void => {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    setCursorPath(rows.find(({ expanded }) => !expanded)?.child.path);
    list.current?.focus();
  };

  const first = Math.floor(scrollPx / ROW_PX) - SPARE_ROWS;
  const last = first + Math.ceil(windowPx / ROW_PX) + 2 * SPARE_ROWS;
  return (
    <section class="tree" aria-label="Tree">
      <input
        ref={input}
        type="search"
        aria-label="Filter by path or state"
        placeholder="Filter by path or state  ( / )"
        value={filter}
        onInput={(event) => setFilter(event.currentTarget.value)}
        onKeyDown={onFilterKey}
      />
      <div class="row heads" aria-hidden="true">
        <span>Child</span>
        <span>State</span>
        <span class="figure">Restarts</span>
        <span class="figure wide">CPU</span>
        <span class="figure wide">Memory</span>
      </div>
      {rows.length === 0 && <Empty>No child matches.</Empty>}
      <div
        ref={list}
        class="rows"
        role="tree"
        aria-label="Children"
        aria-activedescendant={rows[cursor] && `row-${rows[cursor].child.path}`}
        tabIndex={0}
        onKeyDown={onKeyDown}
        onScroll={(event) => setScrollPx(event.currentTarget.scrollTop)}
      >
        <div style={{ height: `${rows.length * ROW_PX}px` }}>
          {rows.flatMap((row, index) =>
            (index >= first && index <= last) || index === cursor ? (
              <TreeRow
                key={row.child.path}
                row={row}
                index={index}
                selected={row.child.path === selected}
                atCursor={index === cursor}
                onToggle={() => toggle(row.child.path)}
              />
            ) : (
              []
            ),
          )}
        </div>
      </div>
    </section>
  );
}
