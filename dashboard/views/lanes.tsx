import { useContext, useMemo, useState } from "preact/hooks";
import { isWithin } from "../../lib/tree-path.ts";
import type { Live } from "../data/live.ts";
import {
  counted,
  formatCount,
  formatDay,
  formatMessage,
  formatMinute,
  formatTime,
  msOf,
} from "../model/format.ts";
import { type Lane, lanesOf } from "../model/lanes.ts";
import { outputLink } from "../model/route.ts";
import type { Tone } from "../model/status.ts";
import { statusOfEvent } from "../model/timeline.ts";
import { Card, Empty, More, PathLink, Time, Today } from "./parts.tsx";
import { WindowPicker } from "./window.tsx";

/** A lane is drawn in this many columns, so a crash loop costs no more than a quiet day. */
const COLUMNS = 300;
const DAY_MS = 86_400_000;

const KEY: Record<Tone, string> = {
  good: "running",
  busy: "starting or stopping",
  warn: "backing off",
  bad: "parked",
  idle: "not running",
};

function Track({ lane, fromMs, windowMs }: { lane: Lane; fromMs: number; windowMs: number }) {
  const today = useContext(Today);
  const columnOf = (wallMs: number): number =>
    Math.min(Math.round(((wallMs - fromMs) / windowMs) * COLUMNS), COLUMNS);
  const percent = (columns: number): string => `${(columns / COLUMNS) * 100}%`;
  const segments = lane.segments
    .map(({ tone, fromMs, toMs }) => ({ tone, from: columnOf(fromMs), to: columnOf(toMs) }))
    .filter(({ from, to }) => to > from);
  // In one column, a failure hides a restart.
  const marks = new Map(
    [...lane.restarts, ...lane.failures].map((event) => [columnOf(msOf(event.time)), event]),
  );
  const label = `${counted(lane.failures.length, "failure")}, ${counted(lane.restarts.length, "restart")}`;
  return (
    <div class="track" role="img" aria-label={label}>
      {segments.map(({ tone, from, to }) => (
        <span
          key={from}
          class={`segment ${tone}`}
          title={KEY[tone]}
          style={{ left: percent(from), width: percent(to - from) }}
        />
      ))}
      {[...marks].map(([column, event]) => (
        // biome-ignore lint/a11y: a shortcut for the pointer, whose link the timeline's list has too
        <span
          key={String(event.revision)}
          class={`mark ${statusOfEvent(event).tone}`}
          title={`${formatTime(msOf(event.time), today)} ${formatMessage(event.message, today).replaceAll("`", "")}`}
          style={{ left: percent(column) }}
          onClick={() => location.assign(outputLink(lane.path, msOf(event.time)))}
        />
      ))}
    </div>
  );
}

/** The journal keeps its newest events, which on a busy instance may not reach back far enough. */
function Horizon({ live: { events }, fromMs }: { live: Live; fromMs: number }) {
  const [first] = events ?? [];
  if (!first || first.revision === 1n || msOf(first.time) <= fromMs) return null;
  return (
    <p class="old">
      The journal keeps no event from before <Time wallMs={msOf(first.time)} />.
    </p>
  );
}

export function Restarts(props: { live: Live; path: string; windowMs: number; firstLanes: number }) {
  const { live, path, windowMs, firstLanes } = props;
  const { tree, events } = live;
  const [limit, setLimit] = useState(firstLanes);
  // What happened after the last answer is not known, and the picture moves only by whole columns.
  const columnMs = windowMs / COLUMNS;
  const toMs = Math.ceil(Math.max(live.readAtMs ?? 0, msOf(events?.at(-1)?.time)) / columnMs) * columnMs;
  const fromMs = toMs - windowMs;
  const lanes = useMemo(
    () => lanesOf(tree, events?.filter((event) => isWithin(event.path, path)) ?? [], fromMs, toMs),
    [events, path, fromMs, toMs, tree],
  );
  const rows = useMemo(
    () =>
      lanes.slice(0, limit).map((lane) => (
        <div key={lane.path} class="lane">
          <PathLink path={lane.path} />
          <Track lane={lane} fromMs={fromMs} windowMs={windowMs} />
          <span class="figure bad" title="failures">
            {lane.failures.length > 0 && formatCount(lane.failures.length)}
          </span>
          <span class="figure busy" title="restarts">
            {lane.restarts.length > 0 && formatCount(lane.restarts.length)}
          </span>
        </div>
      )),
    [lanes, limit],
  );
  const isLive = live.connection === "live";
  const formatTick = windowMs > DAY_MS ? formatDay : formatMinute;
  return (
    <Card title="Restarts" tools={<WindowPicker windowMs={windowMs} />}>
      <Horizon live={live} fromMs={fromMs} />
      {!events && <Empty>The journal has not been read yet.</Empty>}
      {events && lanes.length === 0 && (
        <Empty>Nothing failed or restarted in this time{isLive ? "" : ", as far as is known"}.</Empty>
      )}
      {rows}
      {lanes.length > 0 && (
        <>
          <div class="lane scale" aria-hidden="true">
            <div>
              {[0, 1, 2].map((third) => (
                <span key={third}>{formatTick(fromMs + (windowMs * third) / 3)}</span>
              ))}
              <span>{isLive ? "now" : formatMinute(live.readAtMs ?? toMs)}</span>
            </div>
          </div>
          <div class="key">
            <span class="moment bad">failure</span>
            <span class="moment busy">restart</span>
            {Object.entries(KEY).map(([tone, label]) => (
              <span key={tone} class={tone}>
                {label}
              </span>
            ))}
          </div>
        </>
      )}
      {lanes.length > limit && (
        <More
          label={`Show more of the ${formatCount(lanes.length - limit)} quieter children`}
          onMore={() => setLimit(limit + 50)}
        />
      )}
    </Card>
  );
}
