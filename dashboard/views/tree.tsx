import { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { ChildKind } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { setParams } from "../data/address.ts";
import { useBrowserValue } from "../data/hooks.ts";
import type { Live } from "../data/live.ts";
import { counted, formatBytes, formatCount, formatMessage, formatPercent } from "../model/format.ts";
import { childLink, type Params } from "../model/route.ts";
import { type Row, rowsOf, SORTS, type Sort } from "../model/rows.ts";
import { ancestorsOf, isProcess, nameOf } from "../model/tree.ts";
import { Badge, Empty, Today } from "./parts.tsx";
import { Search } from "./search.tsx";

const ROW_PX = 32;
const LINE_PX = 20;
const SPARE_PX = 300;
/** As in tree.css. */
const LAYOUT = { indentPx: 16, marginsPx: 52, narrowPx: 450, columnsPx: { narrow: 168, wide: 280 } };

interface Placed {
  readonly row: Row;
  readonly topPx: number;
  readonly heightPx: number;
}

/**
 * Each row's place is known without drawing it, so only those in view need to exist. A name that does not fit its
 * column gets lines of its own, above the other columns.
 */
function place(rows: readonly Row[], widthPx: number): Placed[] {
  const canvas = document.createElement("canvas").getContext("2d");
  const { fontSize, fontFamily } = getComputedStyle(document.body);
  const columnsPx = LAYOUT.columnsPx[widthPx <= LAYOUT.narrowPx ? "narrow" : "wide"];
  let bottomPx = 0;
  return rows.map((row) => {
    if (canvas) canvas.font = `${isProcess(row.child) ? 400 : 650} ${fontSize} ${fontFamily}`;
    const namePx = canvas?.measureText(nameOf(row.child.path)).width ?? 0;
    const roomPx = Math.max(widthPx - LAYOUT.marginsPx - row.depth * LAYOUT.indentPx, 100);
    const lines = namePx <= roomPx - columnsPx ? 0 : Math.ceil(namePx / roomPx);
    const placed = { row, topPx: bottomPx, heightPx: ROW_PX + lines * LINE_PX };
    bottomPx += placed.heightPx;
    return placed;
  });
}

/** Each column, by the order that a click on it gives. */
const COLUMNS: Record<Sort, { readonly name: string; readonly order: string; readonly class?: string }> = {
  start: { name: "Child", order: "In start order" },
  state: { name: "State", order: "Worst first" },
  restarts: { name: "Restarts", order: "Most restarts first", class: "figure" },
  cpu: { name: "CPU", order: "Most CPU first", class: "figure wide" },
  memory: { name: "Memory", order: "Most memory first", class: "figure wide" },
};

interface RowProps extends Placed {
  readonly href: string;
  readonly selected: boolean;
  readonly atCursor: boolean;
  readonly onToggle: () => void;
}

function TreeRow({ row, topPx, heightPx, href, selected, atCursor, onToggle }: RowProps) {
  const { child, status, depth, expanded, problems, restarts, cpuPercent, memoryBytes } = row;
  const detail = formatMessage(child.detail, useContext(Today)).replaceAll("`", "");
  const onClick = (event: MouseEvent): void => {
    if (!(event.target instanceof Element && event.target.matches(".twisty[data-open]"))) return;
    event.preventDefault();
    onToggle();
  };
  const shape = child.kind === ChildKind.REPLICAS ? `×${formatCount(row.processes)}` : child.strategy;
  return (
    // The tree keeps the focus and takes the keys, as aria-activedescendant allows.
    <a
      id={`row-${child.path}`}
      role="treeitem"
      href={href}
      tabIndex={-1}
      class={["row", atCursor && "cursor", heightPx > ROW_PX && "tall"].filter(Boolean).join(" ")}
      style={{ top: `${topPx}px`, height: `${heightPx}px`, "--depth": depth }}
      aria-level={depth + 1}
      aria-expanded={expanded}
      aria-selected={selected}
      title={detail ? `${child.path}: ${detail}` : child.path}
      onClick={onClick}
    >
      <span class="name">
        <span class="twisty" data-open={expanded === undefined ? undefined : String(expanded)} />
        <span class="labels">
          <span class={isProcess(child) ? "label" : "label group"}>{nameOf(child.path)}</span>
          {expanded === false && problems > 0 && (
            <span class={`count ${status.tone}`} title={counted(problems, "problem")}>
              {problems}
            </span>
          )}
          {shape && <span class="chip">{shape}</span>}
        </span>
      </span>
      <Badge {...status} />
      <span class="figure">{restarts || ""}</span>
      <span class="figure wide">{memoryBytes > 0 && formatPercent(cpuPercent)}</span>
      <span class="figure wide">{memoryBytes > 0 && formatBytes(memoryBytes)}</span>
    </a>
  );
}

export function Tree({ live, selected, params }: { live: Live; selected?: string; params: Params }) {
  const { tree, problems } = live;
  const [opened, setOpened] = useState<ReadonlyMap<string, boolean>>(new Map());
  const [cursorPath, setCursorPath] = useState(selected);
  const [scrollPx, setScrollPx] = useState(0);
  const windowPx = useBrowserValue(window, "resize", () => innerHeight);
  const [widthPx, setWidthPx] = useState(500);
  const { q: filter = "" } = params;
  const sort = Object.hasOwn(SORTS, params.sort ?? "") ? (params.sort as Sort) : "state";
  const rows = useMemo(
    () => rowsOf(tree, problems, { filter, sort, opened }),
    [tree, problems, filter, sort, opened],
  );
  const cursor = Math.max(
    rows.findIndex(({ child }) => child.path === cursorPath),
    0,
  );
  const list = useRef<HTMLDivElement>(null);
  const placed = useMemo(() => place(rows, widthPx), [rows, widthPx]);
  const shown = selected === undefined ? undefined : tree.get(selected)?.child;

  useLayoutEffect(() => {
    const sizes = new ResizeObserver(() => setWidthPx(list.current?.offsetWidth ?? 0));
    if (list.current) sizes.observe(list.current);
    return () => sizes.disconnect();
  }, []);
  useEffect(() => {
    if (!shown) return;
    setOpened(
      (last) => new Map([...last, ...ancestorsOf(tree, shown).map(({ path }) => [path, true] as const)]),
    );
    setCursorPath(shown.path);
  }, [shown?.path]);
  const isAtCursor = rows[cursor]?.child.path === cursorPath;
  useLayoutEffect(() => {
    if (isAtCursor) document.getElementById(`row-${cursorPath}`)?.scrollIntoView({ block: "nearest" });
  }, [cursorPath, isAtCursor]);

  const toggle = ({ child, expanded }: Row): void => setOpened(new Map(opened).set(child.path, !expanded));
  const onKeyDown = (event: KeyboardEvent): void => {
    const row = rows[cursor];
    if (!row || event.altKey || event.ctrlKey || event.metaKey) return;
    const { path, parent } = row.child;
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
      ArrowRight: () => (row.expanded === false ? toggle(row) : row.expanded && moveTo(cursor + 1)),
      ArrowLeft: () => (row.expanded && !filter ? toggle(row) : setCursorPath(parent || path)),
      Enter: () => location.assign(childLink(path, params)),
    };
    if (actions[event.key]) event.preventDefault();
    actions[event.key]?.();
  };
  const leaveFilter = (typed: string): void => {
    const found = rowsOf(tree, problems, { filter: typed, sort, opened });
    setCursorPath(found.find(({ expanded }) => !expanded)?.child.path);
    list.current?.focus();
  };

  const isInView = ({ topPx }: Placed): boolean =>
    topPx >= scrollPx - SPARE_PX && topPx <= scrollPx + windowPx + SPARE_PX;
  return (
    <section class="tree" aria-label="Tree">
      <Search
        label="Filter by path, state or owner"
        value={filter}
        onSettle={(q) => setParams({ q })}
        onLeave={leaveFilter}
      />
      <fieldset class="row heads" aria-label="Order">
        {Object.entries(COLUMNS).map(([each, column]) => (
          <button
            key={each}
            type="button"
            class={column.class}
            title={column.order}
            aria-pressed={each === sort}
            onClick={() => setParams({ sort: each === "state" ? undefined : each })}
          >
            {column.name}
          </button>
        ))}
      </fieldset>
      {rows.length === 0 && (
        <Empty>{tree.size === 0 ? "The tree has not been read yet." : "No child matches."}</Empty>
      )}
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
        <div style={{ height: `${placed.reduce((sum, { heightPx }) => sum + heightPx, 0)}px` }}>
          {placed.flatMap(({ row, ...box }, index) =>
            isInView({ row, ...box }) || index === cursor ? (
              <TreeRow
                key={row.child.path}
                row={row}
                {...box}
                href={childLink(row.child.path, params)}
                selected={row.child.path === selected}
                atCursor={index === cursor}
                onToggle={() => toggle(row)}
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
