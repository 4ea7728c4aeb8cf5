import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { type Event, EventKind } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Live } from "../data/live.ts";
import { formatCount, formatMessage, formatMinute, formatTime, msOf } from "../model/format.ts";
import { isRestart, type Lane, lanesOf } from "../model/lanes.ts";
import type { Tone } from "../model/tree.ts";
import { Badge, Card, DAY_MS, Empty, FIRST_WINDOW_MS, PathLink, Time, WindowPicker } from "./parts.tsx";

const MAX_LISTED = 200;
/** A lane is drawn in this many columns, so a crash loop costs no more than a quiet day. */
const COLUMNS = 600;

const KEY: Record<Tone, string> = {
  good: "running",
  busy: "starting or stopping",
  warn: "backing off",
  bad: "parked",
  idle: "stopped",
};

const EVENT_TONES: Partial<Record<EventKind, Tone>> = {
  [EventKind.STARTED]: "busy",
  [EventKind.FAILED]: "bad",
  [EventKind.PARKED]: "bad",
  [EventKind.BACKOFF]: "warn",
  [EventKind.RECOVERED]: "good",
};

function Track({ lane, fromMs, windowMs }: { lane: Lane; fromMs: number; windowMs: number }) {
  const columnOf = (wallMs: number): number =>
    Math.min(Math.round(((wallMs - fromMs) / windowMs) * COLUMNS), COLUMNS);
  const percent = (columns: number): string => `${(columns / COLUMNS) * 100}%`;
  const stretches = lane.stretches
    .map(({ tone, fromMs, toMs }) => ({ tone, from: columnOf(fromMs), to: columnOf(toMs) }))
    .filter(({ from, to }) => to > from);
  // In one column, a failure hides a restart.
  const marks = new Map(
    [...lane.restarts, ...lane.failures].map((event) => [columnOf(msOf(event.time)), event]),
  );
  return (
    <div
      class="track"
      role="img"
      aria-label={`${lane.failures.length} failures, ${lane.restarts.length} restarts`}
    >
      {stretches.map(({ tone, from, to }) => (
        <span
          key={from}
          class={`stretch ${tone}`}
          title={KEY[tone]}
          style={{ left: percent(from), width: percent(to - from) }}
        />
      ))}
      {[...marks].map(([column, { revision, kind, time, message }]) => (
        <span
          key={String(revision)}
          class={`mark ${EVENT_TONES[kind]}`}
          title={`${formatTime(msOf(time))} ${formatMessage(message)}`}
          style={{ left: percent(column) }}
        />
      ))}
    </div>
  );
}

interface RestartsProps {
  readonly events: readonly Event[];
  readonly maxLanes: number;
  /** Shown after the card, for the same window. */
  readonly after?: (fromMs: number) => ComponentChildren;
}

export function Restarts({ events, maxLanes, after }: RestartsProps) {
  const [windowMs, setWindowMs] = useState(FIRST_WINDOW_MS);
  // This browser's clock may be behind the supervisor's.
  const toMs = Math.max(Date.now(), msOf(events.at(-1)?.time));
  const fromMs = toMs - windowMs;
  const lanes = lanesOf(events, fromMs, toMs);
  const picker = <WindowPicker windowMs={windowMs} longestMs={DAY_MS} onPick={setWindowMs} />;
  return (
    <>
      <Card title="Restarts" tools={picker}>
        {lanes.length === 0 && <Empty>Nothing failed or restarted in this time.</Empty>}
        {lanes.slice(0, maxLanes).map((lane) => (
          <div key={lane.path} class="lane">
            <PathLink path={lane.path} />
            <Track lane={lane} fromMs={fromMs} windowMs={windowMs} />
            <span class="figure" title="restarts">
              {formatCount(lane.restarts.length)}
            </span>
          </div>
        ))}
        {lanes.length > 0 && (
          <>
            <div class="lane scale" aria-hidden="true">
              <div>
                {[0, 1, 2].map((third) => (
                  <span key={third}>{formatMinute(fromMs + (windowMs * third) / 3)}</span>
                ))}
                <span>now</span>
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
              {lanes.length > maxLanes && (
                <em>{formatCount(lanes.length - maxLanes)} quieter children are left out</em>
              )}
            </div>
          </>
        )}
      </Card>
      {after?.(fromMs)}
    </>
  );
}

function EventList({ events }: { events: readonly Event[] }) {
  return (
    <Card title="Events">
      {events.length === 0 && <Empty>Nothing happened in this time.</Empty>}
      <ol class="list events">
        {events
          .slice(-MAX_LISTED)
          .reverse()
          .map((event) => (
            <li key={String(event.revision)}>
              <Time wallMs={msOf(event.time)} />
              <Badge
                label={isRestart(event) ? "restarted" : (EventKind[event.kind]?.toLowerCase() ?? "event")}
                tone={EVENT_TONES[event.kind] ?? "idle"}
              />
              <p>
                <PathLink path={event.path} /> {formatMessage(event.message)}
              </p>
            </li>
          ))}
      </ol>
      {events.length > MAX_LISTED && (
        <Empty>
          These are the last {MAX_LISTED}. <code>heartwood events</code> prints them all.
        </Empty>
      )}
    </Card>
  );
}

export function TimelinePage({ live: { events } }: { live: Live }) {
  // Each of these two is implied by the event beside it.
  const told = events.filter(({ kind }) => kind !== EventKind.READY && kind !== EventKind.STOPPING);
  return (
    <div class="page alone">
      <h1>Timeline</h1>
      <Restarts
        events={events}
        maxLanes={40}
        after={(fromMs) => <EventList events={told.filter(({ time }) => msOf(time) >= fromMs)} />}
      />
    </div>
  );
}
