import type { ComponentChildren } from "preact";
import { type Child, ChildState, Role } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { useActions } from "../data/actions.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { JOBS } from "../data/queries.ts";
import { formatBytes, formatCount, formatPercent, formatSpan, msOf } from "../model/format.ts";
import { childLink, outputLink, type Params, tasksLink } from "../model/route.ts";
import { childStatus } from "../model/status.ts";
import { ancestorsOf, isProcess, nameOf, nearestTo, subtreeOf } from "../model/tree.ts";
import { classNameOf, levelNameOf, verdictStatusOf } from "../model/verdicts.ts";
import { ActionReport } from "./actions.tsx";
import { Controls } from "./controls.tsx";
import { History } from "./history.tsx";
import { JobRuns, RunNow } from "./jobs.tsx";
import { Restarts } from "./lanes.tsx";
import { FollowedOutput } from "./logs.tsx";
import { MuteButton, Mutes } from "./on-call.tsx";
import { Badge, Card, Empty, Facts, NextLink, Notice, Time } from "./parts.tsx";
import { ProblemsAt } from "./problems.tsx";
import { Screen } from "./screen.tsx";
import { Spending } from "./spend.tsx";
import { Components, verdictsAt } from "./verdicts.tsx";
import { Why } from "./why.tsx";
import { windowMsOf } from "./window.tsx";

function factsOf(live: Live, child: Child, under: readonly Child[]): Record<string, ComponentChildren> {
  const { startedAtMs } = live.tree.get(child.path) ?? {};
  const sum = (read: (each: Child) => number): number => under.reduce((total, each) => total + read(each), 0);
  const memoryBytes = sum((each) => Number(each.memoryBytes));
  const asOfMs = live.connection === "live" ? live.nowMs : (live.readAtMs ?? 0);
  return {
    Strategy: child.strategy,
    Processes: !isProcess(child) && formatCount(under.filter(isProcess).length),
    PID: child.pid > 0 && String(child.pid),
    [child.otherRun?.state === ChildState.STARTING ? "Starting beside it" : "Stopping beside it"]:
      child.otherRun &&
      `run ${child.otherRun.run}${child.otherRun.pid > 0 ? `, PID ${child.otherRun.pid}` : ""}`,
    Uptime: startedAtMs !== undefined && formatSpan(asOfMs - startedAtMs),
    Restarts: formatCount(sum((each) => each.restarts)),
    CPU: memoryBytes > 0 && formatPercent(sum((each) => each.cpuPercent)),
    Memory: memoryBytes > 0 && formatBytes(memoryBytes),
    "Next attempt": child.nextAttemptTime && <Time wallMs={msOf(child.nextAttemptTime)} />,
    "Waits for": live.tree.has(child.waitsFor) && <a href={childLink(child.waitsFor)}>{child.waitsFor}</a>,
    "Listens on": child.listen.join(", "),
    "Its status": child.statusText,
    "Running hook": child.hook,
    Owner: child.owner,
  };
}

function Heading({ live, child }: { live: Live; child: Child }) {
  const chain = [...ancestorsOf(live.tree, child), child];
  // Each adds a part to the path before it: "app", "/web", ".2".
  const parts = chain.map(({ path }, index) => ({
    path,
    part: path.slice(chain[index - 1]?.path.length ?? 0),
  }));
  return (
    <h1>
      {parts.map(({ path, part }) =>
        path === child.path ? (
          part
        ) : (
          <a key={path} href={childLink(path)}>
            {part}
          </a>
        ),
      )}
    </h1>
  );
}

function Present({ live, child, params }: { live: Live; child: Child; params: Params }) {
  const { path, role } = child;
  const actions = useActions(live);
  const found = usePolled(live, role === Role.JOB || isProcess(child) ? verdictsAt(path) : undefined);
  const isCurrent = found.staleFromMs === undefined;
  const verdicts = (isCurrent && found.value?.verdicts.filter((verdict) => verdict.path === path)) || [];
  const [own] = verdicts;
  const job = usePolled(live, role === Role.JOB ? JOBS : undefined).value?.find(
    ({ name }) => name === nameOf(path),
  );
  const under = subtreeOf(live.tree, path);
  const windowMs = windowMsOf(params, "1h");
  return (
    <>
      <header class="title">
        <Heading live={live} child={child} />
        <Badge
          {...childStatus(
            child,
            live.problems.find((problem) => problem.path === path),
          )}
        />
        {role === Role.POOL && <a href={tasksLink(nameOf(path))}>Tasks</a>}
        <div class="controls">
          <RunNow live={live} job={job} actions={actions} />
          <Controls live={live} child={child} actions={actions} />
          {role !== Role.JOB_RUN && <MuteButton live={live} path={path} actions={actions} />}
        </div>
      </header>
      <ActionReport actions={actions} />
      <ProblemsAt live={live} path={path} />
      <Mutes live={live} path={path} />
      <Facts
        facts={{
          ...factsOf(live, child, under),
          Class: own && classNameOf(own.processClass),
          "Last sweep's verdict": own && verdictStatusOf(own.status).label,
          Heartbeats: own && levelNameOf(own.level),
        }}
      />
      <Spending live={live} path={path} actions={actions} />
      <Components verdicts={verdicts} />
      {role === Role.JOB && (
        <Card title="Runs">
          <JobRuns live={live} name={nameOf(path)} change={child.state} />
        </Card>
      )}
      {child.tty && <Screen live={live} path={path} />}
      <div class="pair">
        <Why live={live} child={child} />
        <Card title="Output" tools={<NextLink link={{ label: "Open and search", href: outputLink(path) }} />}>
          <FollowedOutput live={live} path={path} />
        </Card>
      </div>
      <History live={live} path={path} windowMs={windowMs} />
      <Restarts live={live} path={path} windowMs={windowMs} firstLanes={12} />
    </>
  );
}

export function ChildPage({ live, path, params }: { live: Live; path: string; params: Params }) {
  const child = nearestTo(live.tree, path);
  if (child)
    return (
      <div class="page">
        {child.path !== path && (
          <Notice tone="idle">
            There is no {path} now, so this is {child.path}, which would hold it.
          </Notice>
        )}
        <Present key={child.path} live={live} child={child} params={params} />
      </div>
    );
  return (
    <div class="page">
      <h1>{path}</h1>
      {live.problems.some((problem) => problem.path === path) && <ProblemsAt live={live} path={path} />}
      <Empty>
        {live.readAtMs === undefined
          ? "The tree has not been read yet."
          : "There is no child at this path now."}{" "}
        <a href="#/">Back to the tree</a>
      </Empty>
    </div>
  );
}
