import { type Incident, IncidentKind, IncidentState } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { usePolled } from "../data/hooks.ts";
import type { Live } from "../data/live.ts";
import { formatCount, formatMessage, formatSpan, formatTime, msOf } from "../model/format.ts";
import { Badge, Empty, Facts, Notice, PathLink, Quote } from "./parts.tsx";

const MAX_SHOWN = 99;

/** How many incidents are open, if any are. */
export function OpenIncidents({ live }: { live: Live }) {
  const request = { state: IncidentState.OPEN, pageSize: MAX_SHOWN };
  const { value } = usePolled(
    live.active,
    3000,
    (options) => live.api.restarts.listIncidents(request, options),
    [],
  );
  if (!value?.incidents.length) return null;
  return (
    <span class="count bad" title="open incidents">
      {value.incidents.length}
      {value.nextPageToken && "+"}
    </span>
  );
}

function IncidentCard({ incident }: { incident: Incident }) {
  const { path, kind, state, count, owner, cause, lastLines, openTime, resolveTime, resolution } = incident;
  const isOpen = state === IncidentState.OPEN;
  const lastedMs = (isOpen ? Date.now() : msOf(resolveTime)) - msOf(openTime);
  return (
    <article class="card" aria-label={path}>
      <header class="title">
        <h2>
          <PathLink path={path} />
        </h2>
        <span class="chip">{IncidentKind[kind]?.toLowerCase().replaceAll("_", " ")}</span>
        <Badge label={isOpen ? "open" : "resolved"} tone={isOpen ? "bad" : "idle"} />
      </header>
      <p>{formatMessage(cause)}</p>
      {isOpen && <Quote lines={lastLines} />}
      {resolution && <p class="muted">Resolved: {formatMessage(resolution)}</p>}
      <Facts
        facts={{
          Opened: formatTime(msOf(openTime)),
          [isOpen ? "Open for" : "Lasted"]: formatSpan(lastedMs),
          Count: formatCount(count),
          Owner: owner,
        }}
      />
    </article>
  );
}

export function IncidentsPage({ live }: { live: Live }) {
  const { value, problem } = usePolled(
    live.active,
    2000,
    (options) => live.api.restarts.listIncidents({ pageSize: MAX_SHOWN }, options),
    [],
  );
  return (
    <div class="page alone">
      <h1>Incidents</h1>
      {problem && <Notice tone="warn">The incidents cannot be read: {problem}.</Notice>}
      {value?.warnings.map((warning) => (
        <Notice key={warning} tone="warn">
          <strong>Warning:</strong> {warning}
        </Notice>
      ))}
      {value?.incidents.length === 0 && <Empty>No incidents. One opens when a failure lasts.</Empty>}
      {value?.incidents.map((incident) => (
        <IncidentCard key={incident.id} incident={incident} />
      ))}
      {value?.nextPageToken && (
        <Empty>
          These are the first {MAX_SHOWN}. <code>heartwood incidents</code> lists more.
        </Empty>
      )}
    </div>
  );
}
