import {
  type ListVerdictsResponse,
  type ProcessVerdict,
  type SweepSummary,
  VerdictStatus,
} from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { allPages } from "../../lib/client/paging.ts";
import { toMs } from "../../lib/rpc/time.ts";
import { useActions } from "../data/actions.ts";
import type { Live } from "../data/live.ts";
import { type Query, usePolled } from "../data/polled.ts";
import { formatCount, formatSpan, msOf, plainText } from "../model/format.ts";
import type { Report } from "../model/reports.ts";
import { classNameOf, keyOf, levelNameOf, SIGNALS, verdictStatusOf } from "../model/verdicts.ts";
import { ActionButton, ActionReport } from "./actions.tsx";
import { Badge, Card, Facts, Freshness, PathLink, Sentence } from "./parts.tsx";
import { AllProblems } from "./problems.tsx";

const STATUSES = [VerdictStatus.FAILING, VerdictStatus.WARNING, VerdictStatus.OK, VerdictStatus.IDLE];

/** The last sweep, and its verdicts that are a warning or worse, worst first. */
export const SWEEP: Query<{ sweep?: SweepSummary; verdicts: ProcessVerdict[] }> = {
  key: "sweep",
  everyMs: 2000,
  async load({ collector }, options) {
    const pages = await allPages((pageToken) =>
      collector.listVerdicts({ problemsOnly: true, pageToken }, options),
    );
    return {
      sweep: pages[0].sweep,
      verdicts: pages.flatMap((page) => page.verdicts).sort((a, b) => b.status - a.status),
    };
  },
};

/** The verdicts on one child and its components. */
export function verdictsAt(path: string): Query<ListVerdictsResponse> {
  return {
    key: `verdicts ${path}`,
    everyMs: 2000,
    load: ({ collector }, options) => collector.listVerdicts({ path }, options),
  };
}

function VerdictItem({ verdict }: { verdict: ProcessVerdict }) {
  const { path, component, processClass, status, reason, level } = verdict;
  return (
    <li>
      <Badge {...verdictStatusOf(status)} />
      <p>
        <PathLink path={path} />
        {component && ` › ${plainText(component.name)}`}{" "}
        <span class="chip">
          {[classNameOf(processClass), levelNameOf(level)].filter(Boolean).join(" · ")}
        </span>{" "}
        <Sentence text={reason} />
      </p>
    </li>
  );
}

/** A child's components, as its heartbeats describe them. */
export function Components({ verdicts }: { verdicts: readonly ProcessVerdict[] }) {
  const items = verdicts.flatMap(({ component, status, reason }) => {
    if (!component) return [];
    const { name, type, description, restarts } = component;
    const notes = [
      status === VerdictStatus.OK ? description : reason,
      restarts > 0 && `restarted ${restarts === 1 ? "once" : `${formatCount(restarts)} times`}`,
    ];
    return (
      <li key={name}>
        <Badge {...verdictStatusOf(status)} />
        <p>
          <strong>{plainText(name)}</strong>{" "}
          {type && <span class="chip">{plainText(type).slice(0, 24)}</span>}{" "}
          <span class="muted">
            <Sentence text={notes.filter(Boolean).join("; ")} />
          </span>
        </p>
      </li>
    );
  });
  if (items.length === 0) return null;
  return (
    <Card title="Components">
      <ul class="list">{items}</ul>
    </Card>
  );
}

function Classes({ sweep }: { sweep: SweepSummary }) {
  return (
    <div class="classes">
      {SIGNALS.map(([processClass, signal]) => {
        const counts = STATUSES.flatMap((status) =>
          sweep.tallies.filter((each) => each.processClass === processClass && each.status === status),
        );
        return (
          <Card key={processClass} title={classNameOf(processClass)}>
            <p class="muted">{signal}</p>
            <p class="tallies">
              {counts.length === 0 && <span class="muted">None</span>}
              {counts.map(({ status, count }) => {
                const { label, tone } = verdictStatusOf(status);
                return <Badge key={status} label={`${formatCount(count)} ${label}`} tone={tone} />;
              })}
            </p>
          </Card>
        );
      })}
    </div>
  );
}

export function VerdictsPage({ live }: { live: Live }) {
  const actions = useActions(live);
  const found = usePolled(live, SWEEP);
  const { sweep, verdicts = [] } = found.value ?? {};
  const intervalMs = toMs(sweep?.interval) ?? 0;
  const sweepNow = async (): Promise<Report> => {
    await live.api.collector.sweep({});
    return { tone: "good", title: "The sweep is done." };
  };
  const isStale = found.staleFromMs !== undefined || sweep?.stalled;
  return (
    <div class={isStale ? "page alone stale" : "page alone"}>
      <header class="title">
        <h1>Verdicts</h1>
        {live.api.canControl && (
          <div class="controls">
            <ActionButton
              actions={actions}
              name="The sweep"
              isOff={live.connection !== "live"}
              act={sweepNow}
            >
              Sweep now
            </ActionButton>
          </div>
        )}
      </header>
      <ActionReport actions={actions} />
      <Freshness live={live} of={found} what="the verdicts" />
      {sweep && (
        <>
          <Facts
            facts={{
              "Last sweep": sweep.time && `${formatSpan(live.nowMs - msOf(sweep.time))} ago`,
              Every: intervalMs < 1000 ? `${intervalMs}ms` : formatSpan(intervalMs),
              "Coverage gaps": formatCount(sweep.gapCount),
            }}
          />
          <Classes sweep={sweep} />
        </>
      )}
      <AllProblems live={live} />
      {verdicts.length > 0 && (
        <Card title="Warning or failing at the last sweep">
          <ul class="list">
            {verdicts.map((verdict) => (
              <VerdictItem key={keyOf(verdict)} verdict={verdict} />
            ))}
          </ul>
        </Card>
      )}
    </div>
  );
}
