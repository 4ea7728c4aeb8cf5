// Stored output around a moment, or what a search finds in it, a page at a time in either direction.
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { useRef, useState } from "preact/hooks";
import { msOf } from "../model/format.ts";
import { type Api, failureOf } from "./api.ts";
import { useTask } from "./hooks.ts";
import type { Live } from "./live.ts";
import type { OutputLine } from "./output.ts";

const PAGE_LINES = 500;
/** Past this many, the page at the far end is let go. It is read again if the reader turns back. */
const KEPT_PAGES = 8;
/** A search reads many megabytes in one call. */
const TIMEOUT_MS = 60_000;

export type Direction = "earlier" | "later";

interface Page extends Readonly<Record<Direction, string>> {
  readonly lines: readonly OutputLine[];
}

export interface Wanted {
  readonly path: string;
  readonly contains: string;
  /** Undefined for the newest. */
  readonly atMs: number | undefined;
}

export interface StoredOutput {
  /** Oldest first. Undefined until the first have been read. */
  readonly pages?: readonly Page[];
  readonly isReading: boolean;
  readonly failure?: string;
  readonly readMore: (direction: Direction) => void;
}

/** It goes on past the empty pages of a search, until it has found something or has reached the end. */
async function readPage(
  api: Api,
  { path, contains, atMs }: Wanted,
  direction: Direction,
  token: string,
  signal: AbortSignal,
) {
  const request = {
    path,
    contains,
    pageSize: PAGE_LINES,
    time: atMs === undefined ? undefined : timestampFromMs(atMs),
  };
  const decoder = new TextDecoder();
  let page: Page | undefined;
  do {
    const pageToken = page?.[direction] ?? token;
    const response = await api.supervisor.listLogLines(
      { ...request, pageToken },
      { signal, timeoutMs: TIMEOUT_MS },
    );
    const tokens = { earlier: response.earlierPageToken, later: response.laterPageToken };
    const lines = response.lines.map(({ path, time, data }, index) => ({
      id: `${pageToken} ${index}`,
      path,
      wallMs: msOf(time),
      text: decoder.decode(data),
    }));
    page = { ...(page ?? tokens), [direction]: tokens[direction], lines };
  } while (page.lines.length === 0 && page[direction] !== "");
  return page;
}

/** `wanted` must not change: give the component that calls this a key. */
export function useStoredOutput({ api, outage }: Live, wanted: Wanted): StoredOutput {
  const [state, setState] = useState<Omit<StoredOutput, "readMore">>({ isReading: true });
  const own = useRef({ signal: AbortSignal.abort(), isReading: false }).current;
  const change = async (read: (signal: AbortSignal) => Promise<readonly Page[]>): Promise<void> => {
    const { signal } = own;
    own.isReading = true;
    setState(({ pages }) => ({ pages, isReading: true }));
    try {
      const pages = await read(signal);
      if (!signal.aborted) setState({ pages, isReading: false });
    } catch (error) {
      if (!signal.aborted) setState(({ pages }) => ({ pages, isReading: false, failure: failureOf(error) }));
    }
    if (!signal.aborted) own.isReading = false;
  };
  const begin = (signal: AbortSignal): Promise<void> => {
    own.signal = signal;
    return change(async () => {
      if (state.pages) return state.pages;
      const before = await readPage(api, wanted, "earlier", "", signal);
      return before.later ? [before, await readPage(api, wanted, "later", before.later, signal)] : [before];
    });
  };
  useTask(true, begin, [api, outage]);

  const readMore = (direction: Direction): void => {
    const { pages = [] } = state;
    const token = pages.at(direction === "earlier" ? 0 : -1)?.[direction];
    if (!token || own.isReading) return;
    void change(async (signal) => {
      const page = await readPage(api, wanted, direction, token, signal);
      return direction === "earlier"
        ? [page, ...pages].slice(0, KEPT_PAGES)
        : [...pages, page].slice(-KEPT_PAGES);
    });
  };
  return { ...state, readMore };
}
