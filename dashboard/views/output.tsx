// The page that is all output: followed, searched, or around a moment.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { setParams } from "../data/address.ts";
import type { Live } from "../data/live.ts";
import { type Direction, useStoredOutput, type Wanted } from "../data/stored-output.ts";
import { childLink, outputLink, type Params } from "../model/route.ts";
import { nearestTo } from "../model/tree.ts";
import { LogBox, LogLines } from "./log-lines.tsx";
import { FollowedOutput } from "./logs.tsx";
import { Empty, Notice, Sentence, Time } from "./parts.tsx";
import { Search } from "./search.tsx";

/** The next page is read when the reader comes this near to an end. */
const NEAR_PX = 200;

function Stored({ live, wanted }: { live: Live; wanted: Wanted }) {
  const { path, contains, atMs } = wanted;
  const { pages, isReading, failure, readMore } = useStoredOutput(live, wanted);
  const box = useRef<HTMLDivElement>(null);
  /** Each page's element and its place, as the last change of pages left them. */
  const anchor = useRef<{ element: HTMLElement; topPx: number }[]>(undefined);

  // The lines that are being read stay where they are when a page is added or let go above them.
  useLayoutEffect(() => {
    const element = box.current;
    if (!element || !pages) return;
    const kept = anchor.current?.find((each) => each.element.isConnected);
    const moment = element.querySelector<HTMLElement>(".moment-line");
    if (kept) element.scrollTop += kept.element.offsetTop - kept.topPx;
    else element.scrollTop = moment ? moment.offsetTop - 0.6 * element.clientHeight : element.scrollHeight;
    anchor.current = [...element.querySelectorAll<HTMLElement>(".log-page")].map((each) => ({
      element: each,
      topPx: each.offsetTop,
    }));
  }, [pages]);
  const onScroll = ({ scrollTop, scrollHeight, clientHeight }: HTMLElement): void => {
    if (failure) return;
    if (scrollTop < NEAR_PX) readMore("earlier");
    else if (scrollHeight - scrollTop - clientHeight < NEAR_PX) readMore("later");
  };

  const edge = (direction: Direction, end: ComponentChildren) =>
    pages?.at(direction === "earlier" ? 0 : -1)?.[direction] ? (
      <button type="button" class="edge" aria-busy={isReading} onClick={() => readMore(direction)}>
        {isReading ? "Reading…" : direction === "earlier" ? "Earlier lines" : "Later lines"}
      </button>
    ) : (
      <p class="edge muted">{end}</p>
    );
  const isEmpty = pages?.every(({ lines }) => lines.length === 0);
  const hasEnd = pages?.at(-1)?.later === "";
  // The moment lies after the page that was read back from it.
  const momentAfter = useRef<unknown>(undefined);
  if (atMs !== undefined) momentAfter.current ??= pages?.[0];
  return (
    <>
      {failure && (
        <Notice tone="bad">
          <strong>Cannot read the output:</strong> <Sentence text={failure} />.
        </Notice>
      )}
      <LogBox box={box} onScroll={onScroll}>
        {!pages && isReading && <Empty>{contains ? "Searching…" : "Reading…"}</Empty>}
        {isEmpty && (
          <Empty>{contains ? "No line that is kept holds this text." : "No output is kept."}</Empty>
        )}
        {pages && !isEmpty && (
          <>
            {edge("earlier", contains ? "No earlier line holds this text." : "No earlier line is kept.")}
            {pages.map((page) => (
              <div key={`${page.earlier} ${page.later} ${page.lines[0]?.id}`} class="log-page">
                <LogLines lines={page.lines} scope={path} marked={contains} atMs={atMs} />
                {atMs !== undefined && page === momentAfter.current && (
                  <p class="moment-line">
                    <Time wallMs={atMs} />
                  </p>
                )}
              </div>
            ))}
            {edge("later", hasEnd && <a href={outputLink(path)}>Follow the newest output</a>)}
          </>
        )}
      </LogBox>
    </>
  );
}

/** As a field for a local date and time takes it. */
function localValueOf(wallMs: number): string {
  return new Date(wallMs - new Date(wallMs).getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

export function OutputPage({ live, path: asked, params }: { live: Live; path: string; params: Params }) {
  const path = nearestTo(live.tree, asked)?.path ?? asked;
  const { q: contains = "" } = params;
  const atMs = Date.parse(params.at ?? "") || undefined;
  const goTo = (local: string): void => {
    const time = new Date(local);
    if (local === "" || time.getFullYear() >= 2000) setParams({ at: local && time.toISOString() });
  };
  // It is not set at each render, which would wipe out a time that is half typed.
  const timeField = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    const field = timeField.current;
    if (field && field !== document.activeElement) field.value = atMs === undefined ? "" : localValueOf(atMs);
  }, [atMs]);
  const isFollowing = contains === "" && atMs === undefined;
  return (
    <div class="page whole">
      <header class="tools">
        <h1>
          {path && <a href={childLink(path)}>{path}</a>} {path ? "output" : "Output"}
        </h1>
        <Search label="Search the output" value={contains} onSettle={(q) => setParams({ q })} />
        <input
          type="datetime-local"
          step={1}
          aria-label="Go to a time"
          ref={timeField}
          onChange={(event) => goTo(event.currentTarget.value)}
        />
        {!isFollowing && (
          <button type="button" onClick={() => location.assign(outputLink(path))}>
            Follow
          </button>
        )}
      </header>
      {live.readAtMs === undefined ? (
        <Empty>The output has not been read.</Empty>
      ) : isFollowing ? (
        <FollowedOutput key={path} live={live} path={path} />
      ) : (
        <Stored key={`${path} ${atMs} ${contains}`} live={live} wanted={{ path, contains, atMs }} />
      )}
    </div>
  );
}
