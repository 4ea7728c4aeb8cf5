import { useMemo, useState } from "preact/hooks";
import { setParams } from "../data/address.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { OPEN_INCIDENTS, resolvedIncidents } from "../data/queries.ts";
import { DEAD_TASKS, MAX_DEAD_TASKS } from "../data/tasks.ts";
import { counted, formatCount } from "../model/format.ts";
import type { Params } from "../model/route.ts";
import {
  type Entry,
  entriesOfEvents,
  entriesOfIncident,
  entryOfDeadTask,
  type Item,
  timelineOf,
} from "../model/timeline.ts";
import { Restarts } from "./lanes.tsx";
import { Badge, Card, Empty, Freshness, More, NextLink, PathLink, Sentence, Time } from "./parts.tsx";
import { Search } from "./search.tsx";
import { windowMsOf } from "./window.tsx";

const AT_A_TIME = 200;
/** As many as the restart-manager keeps. */
const MAX_RESOLVED = 1000;
const NAMED_PATHS = 3;
const MINUTE_MS = 60_000;

function EntryRow({ entry }: { entry: Entry }) {
  return (
    <li>
      <Time wallMs={entry.wallMs} />
      <Badge label={entry.label} tone={entry.tone} />
      <p>
        <PathLink path={entry.path} /> <Sentence text={entry.text} />
      </p>
      <NextLink link={entry.link?.()} />
    </li>
  );
}

function Fold({ entries, noun }: { entries: readonly Entry[]; noun: string }) {
  const [limit, setLimit] = useState(0);
  const paths = [...new Set(entries.map(({ path }) => path || "Heartwood"))];
  const others = paths.length > NAMED_PATHS ? ` and ${formatCount(paths.length - NAMED_PATHS)} more` : "";
  return (
    <li class="fold">
      <details onToggle={(event) => setLimit(event.currentTarget.open ? AT_A_TIME : 0)}>
        <summary>
          {counted(entries.length, noun)} of {paths.slice(0, NAMED_PATHS).join(", ")}
          {others}
        </summary>
        <ol class="list events">
          {entries.slice(0, limit).map((entry) => (
            <EntryRow key={entry.key} entry={entry} />
          ))}
        </ol>
        {limit > 0 && entries.length > limit && <More onMore={() => setLimit(limit + AT_A_TIME)} />}
      </details>
    </li>
  );
}

function ItemRows({ item }: { item: Item }) {
  const [first, ...rest] = item;
  if (first.isRoutine) return <Fold entries={item} noun="routine event" />;
  return (
    <>
      <EntryRow entry={first} />
      {rest.length > NAMED_PATHS ? (
        <Fold entries={rest} noun="such event" />
      ) : (
        rest.map((entry) => <EntryRow key={entry.key} entry={entry} />)
      )}
    </>
  );
}

function Story({ live, windowMs, filter }: { live: Live; windowMs: number; filter: string }) {
  const [limit, setLimit] = useState(AT_A_TIME);
  const open = usePolled(live, OPEN_INCIDENTS);
  const changes = open.value?.map(({ id, count }) => id + count).join();
  const resolved = usePolled(live, resolvedIncidents(MAX_RESOLVED), [changes]);
  const dead = usePolled(live, DEAD_TASKS, [changes]);
  const ofEvents = useMemo(() => entriesOfEvents(live.events ?? []), [live.events]);
  const fromMs = Math.floor((live.nowMs - windowMs) / MINUTE_MS) * MINUTE_MS;
  const items = useMemo(() => {
    // One that has just been resolved is in both lists for a moment.
    const incidents = new Map(
      [...(open.value ?? []), ...(resolved.value?.items ?? [])].map((each) => [each.id, each]),
    );
    const others = [
      ...[...incidents.values()].flatMap(entriesOfIncident),
      ...(dead.value?.items ?? []).map(entryOfDeadTask),
    ];
    return timelineOf([...ofEvents, ...others], fromMs, filter);
  }, [ofEvents, changes, resolved.value, dead.value, fromMs, filter]);
  const rows = useMemo(
    () => items.slice(0, limit).map((item) => <ItemRows key={item.at(-1)?.key} item={item} />),
    [items, limit],
  );
  const search = <Search label="Filter the events" value={filter} onSettle={(q) => setParams({ q })} />;
  return (
    <Card title="Events" tools={search}>
      {open.failure && <Freshness live={live} of={open} what="the incidents" />}
      {dead.failure && <Freshness live={live} of={dead} what="the dead tasks" />}
      {dead.value?.hasMore && (
        <p class="old">
          Only the first {formatCount(MAX_DEAD_TASKS)} dead tasks of each pool are here.{" "}
          <a href="#/pools">The pools</a> have all.
        </p>
      )}
      {live.events && items.length === 0 && (
        <Empty>Nothing {filter ? "matches" : "happened"} in this time.</Empty>
      )}
      <ol class="list events">{rows}</ol>
      {items.length > limit && (
        <More label="Show earlier events" onMore={() => setLimit(limit + AT_A_TIME)} />
      )}
    </Card>
  );
}

export function TimelinePage({ live, params }: { live: Live; params: Params }) {
  const windowMs = windowMsOf(params, "24h");
  return (
    <div class="page alone">
      <h1>Timeline</h1>
      <Restarts live={live} path="" windowMs={windowMs} firstLanes={12} />
      <Story live={live} windowMs={windowMs} filter={params.q ?? ""} />
    </div>
  );
}
