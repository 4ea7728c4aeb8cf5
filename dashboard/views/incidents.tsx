import { useState } from "preact/hooks";
import { type Incident, IncidentState } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { OPEN_INCIDENTS, resolvedIncidents } from "../data/queries.ts";
import { formatCount, formatSpan, msOf } from "../model/format.ts";
import { endingOf, linkOfIncident, wordingOf } from "../model/incidents.ts";
import { IncidentActions, Mutes, Sinks } from "./on-call.tsx";
import { Badge, Empty, Facts, Freshness, More, NextLink, PathLink, Sentence, Time } from "./parts.tsx";
import { ProblemList } from "./problems.tsx";
import { LastLines } from "./terminal.tsx";

const AT_A_TIME = 50;

function IncidentCard({ live, incident }: { live: Live; incident: Incident }) {
  const { path, state, count, owner, cause, lastLines, openTime, resolveTime, resolution, causesTold } =
    incident;
  const { acknowledgeTime, acknowledgeNote, muteEndTime, causedBy } = incident;
  const { label, counts } = wordingOf(incident);
  const isOpen = state === IncidentState.OPEN;
  const lastedMs = (isOpen ? live.nowMs : msOf(resolveTime)) - msOf(openTime);
  return (
    <article class="card" aria-label={`${path} ${label}`}>
      <header class="title">
        <h3>
          <PathLink path={path} />
        </h3>
        <span class="chip">{label}</span>
        <Badge label={isOpen ? "open" : endingOf(incident)} tone={isOpen ? "bad" : "idle"} />
        {acknowledgeTime && <Badge label="acknowledged" tone="busy" />}
        {muteEndTime && <Badge label="muted" tone="warn" />}
        <NextLink link={linkOfIncident(incident)} />
      </header>
      <p>
        <Sentence text={cause} />
      </p>
      <LastLines lines={lastLines} />
      {resolution && (
        <p class="muted">
          Resolved: <Sentence text={resolution} />
        </p>
      )}
      {acknowledgeNote && (
        <p>
          <span class="muted">Note:</span> <Sentence text={acknowledgeNote} />
        </p>
      )}
      <Facts
        facts={{
          Opened: <Time wallMs={msOf(openTime)} />,
          [isOpen ? "Open for" : "Lasted"]: formatSpan(lastedMs),
          ...(counts && { [counts]: formatCount(count) }),
          "Different causes": causesTold > 1 && formatCount(causesTold),
          Owner: owner,
          "Likely cause": causedBy && <PathLink path={causedBy} />,
          Acknowledged: acknowledgeTime && <Time wallMs={msOf(acknowledgeTime)} />,
          "Muted until": muteEndTime && <Time wallMs={msOf(muteEndTime)} />,
        }}
      />
      {isOpen && <IncidentActions live={live} incident={incident} />}
    </article>
  );
}

export function IncidentsPage({ live }: { live: Live }) {
  const [limits, setLimits] = useState({ open: AT_A_TIME, resolved: AT_A_TIME });
  const open = usePolled(live, OPEN_INCIDENTS);
  const openIds = open.value?.map(({ id }) => id);
  const resolved = usePolled(live, resolvedIncidents(limits.resolved), [limits.resolved, openIds?.join()]);
  const cards = (incidents: readonly Incident[] = []) =>
    incidents.map((incident) => <IncidentCard key={incident.id} live={live} incident={incident} />);
  const leftOut = (open.value?.length ?? 0) - limits.open;
  return (
    <div class="page alone">
      <h1>Incidents</h1>
      <ProblemList
        live={live}
        problems={live.problems.filter(({ kind }) => kind === ProblemKind.SINK_FAILING)}
      />
      <Mutes live={live} />
      <h2>Open</h2>
      <Freshness live={live} of={open} what="the incidents" />
      {open.value?.length === 0 && open.staleFromMs === undefined && (
        <Empty>
          No incident is open. One opens when a failure lasts.{" "}
          {live.problems.length > 0 && <a href="#/">See the present problems</a>}
        </Empty>
      )}
      {cards(open.value?.slice(0, limits.open))}
      {leftOut > 0 && (
        <More
          label={`Show the other ${formatCount(leftOut)}`}
          onMore={() => setLimits({ ...limits, open: Number.POSITIVE_INFINITY })}
        />
      )}
      <Sinks live={live} />
      <h2>Resolved</h2>
      {open.failure === undefined && <Freshness live={live} of={resolved} what="the resolved incidents" />}
      {resolved.value?.items.length === 0 && <Empty>None has been resolved in the last 30 days.</Empty>}
      {cards(resolved.value?.items.slice(0, limits.resolved))}
      {resolved.value && (resolved.value.hasMore || resolved.value.items.length > limits.resolved) && (
        <More onMore={() => setLimits({ ...limits, resolved: limits.resolved + AT_A_TIME })} />
      )}
    </div>
  );
}
