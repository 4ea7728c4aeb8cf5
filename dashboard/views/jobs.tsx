import { useState } from "preact/hooks";
import type { Problem } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import {
  type Job,
  JobKind,
  JobOutcome,
  type JobRun,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { toMs } from "../../lib/rpc/time.ts";
import { wordsOf } from "../../lib/wording.ts";
import { type Actions, useActions } from "../data/actions.ts";
import { runToEnd } from "../data/jobs.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { JOBS } from "../data/queries.ts";
import { formatCount, formatSpan, msOf } from "../model/format.ts";
import { reportOfRun } from "../model/reports.ts";
import { childLink, outputLink } from "../model/route.ts";
import { problemStatus, type Status, type Tone, worstFirst } from "../model/status.ts";
import { ActionButton, ActionReport } from "./actions.tsx";
import { Badge, Empty, Facts, Freshness, More, NextLink, PathLink, Sentence, Time } from "./parts.tsx";
import { ProblemList } from "./problems.tsx";
import { LastLines } from "./terminal.tsx";

const FIRST_SHOWN = 50;

const TONES: Partial<Record<JobOutcome, Tone>> = {
  [JobOutcome.RUNNING]: "busy",
  [JobOutcome.SUCCEEDED]: "good",
  [JobOutcome.FAILED]: "bad",
  [JobOutcome.TIMED_OUT]: "bad",
  [JobOutcome.OVERDUE]: "bad",
  [JobOutcome.MISSED]: "warn",
};

/** These entries of a history stand for a due time, and not for a run that ended. */
const WITHOUT_RUN = [JobOutcome.OVERDUE, JobOutcome.MISSED, JobOutcome.SKIPPED];

function pathOf(name: string): string {
  return `jobs/${name}`;
}

function outcomeOf({ outcome, count }: JobRun): Status {
  const name = wordsOf(JobOutcome, outcome);
  return { label: count > 1 ? `${name} ×${count}` : name, tone: TONES[outcome] ?? "idle" };
}

function statusOf({ stopped, resting, running, lastRun }: Job, worst: Problem | undefined): Status {
  if (worst) return problemStatus(worst);
  if (running > 0) return { label: running > 1 ? `${running} running` : "running", tone: "busy" };
  if (stopped) return { label: resting ? "resting" : "stopped", tone: "idle" };
  if (!lastRun) return { label: "never ran", tone: "idle" };
  return { ...outcomeOf(lastRun), tone: lastRun.outcome === JobOutcome.SUCCEEDED ? "good" : "idle" };
}

function took({ duration }: JobRun): string | undefined {
  const ms = toMs(duration);
  if (ms === null) return undefined;
  return ms < 1000 ? `${Math.round(ms)}ms` : ms < 10_000 ? `${(ms / 1000).toFixed(1)}s` : formatSpan(ms);
}

function RunItem({ name, run }: { name: string; run: JobRun }) {
  const facts = (
    <>
      <Badge {...outcomeOf(run)} />
      <Time wallMs={msOf(run.startTime ?? run.dueTime ?? run.endTime)} />
      <span class="figure">{took(run)}</span>
      <span class="detail">
        <Sentence text={run.detail} />
      </span>
    </>
  );
  if (run.lastLines.length === 0) return <li class="run">{facts}</li>;
  return (
    <li>
      <details>
        <summary class="run">
          {facts}
          <span class="chip">last lines</span>
        </summary>
        <LastLines lines={run.lastLines} />
        <NextLink link={{ label: "Output then", href: outputLink(pathOf(name), msOf(run.endTime)) }} />
      </details>
    </li>
  );
}

/** A job's history, newest first. It is read again at once when `change` does. */
export function JobRuns({ live, name, change }: { live: Live; name: string; change: unknown }) {
  const found = usePolled(
    live,
    {
      key: `runs ${name}`,
      everyMs: 2000,
      load: ({ supervisor }, options) => supervisor.listJobRuns({ name }, options),
    },
    [change],
  );
  return (
    <>
      <Freshness live={live} of={found} what="the runs" />
      {found.value?.runs.length === 0 && <Empty>It has never run.</Empty>}
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <ol class="runs" tabIndex={0}>
        {found.value?.runs.map((run) => (
          <RunItem key={run.number} name={name} run={run} />
        ))}
      </ol>
    </>
  );
}

/** It waits for the run's end, so that it can say how that went. */
export function RunNow(props: { live: Live; job: Job | undefined; actions: Actions; onRun?: () => void }) {
  const { live, job, actions, onRun } = props;
  if (!live.api.canControl || !job || job.kind === JobKind.WATCHED) return null;
  const act = async (signal: AbortSignal) => {
    onRun?.();
    return reportOfRun(await runToEnd(live.api, job.name, signal), pathOf(job.name));
  };
  return (
    <ActionButton
      actions={actions}
      name="The run"
      isOff={live.connection !== "live" || job.stopped}
      act={act}
    >
      Run now
    </ActionButton>
  );
}

function JobCard(props: { live: Live; job: Job; problems: readonly Problem[]; startsOpen: boolean }) {
  const { live, job, problems } = props;
  const [isOpen, setOpen] = useState(props.startsOpen);
  const actions = useActions(live);
  const { name, kind, schedule, timezone, owner, nextDueTime, lastRun, running } = job;
  const dueMs = msOf(nextDueTime);
  const ended = lastRun && !WITHOUT_RUN.includes(lastRun.outcome) ? lastRun : undefined;
  return (
    <section class="card" aria-label={name}>
      <header class="title">
        <h2>
          <PathLink path={name} href={childLink(pathOf(name))} />
        </h2>
        <span class="chip">{wordsOf(JobKind, kind)}</span>
        <Badge {...statusOf(job, problems[0])} />
        <div class="controls">
          <RunNow live={live} job={job} actions={actions} onRun={() => setOpen(true)} />
        </div>
      </header>
      <ActionReport actions={actions} />
      <ProblemList live={live} problems={problems} at={pathOf(name)} />
      <Facts
        facts={{
          Schedule: schedule,
          "Time zone": timezone,
          "Next due": nextDueTime && (
            <>
              <Time wallMs={dueMs} />
              {dueMs > live.nowMs && `, in ${formatSpan(dueMs - live.nowMs)}`}
            </>
          ),
          "Running now": running > 0 && formatCount(running),
          "Last ended": ended?.endTime && <Time wallMs={msOf(ended.endTime)} />,
          Took: ended && took(ended),
          Owner: owner,
        }}
      />
      <details open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>Runs</summary>
        {isOpen && <JobRuns live={live} name={name} change={`${running} ${lastRun?.number}`} />}
      </details>
    </section>
  );
}

export function JobsPage({ live }: { live: Live }) {
  const found = usePolled(live, JOBS);
  const [isWhole, setWhole] = useState(false);
  const jobs = worstFirst(found.value ?? [], live.problems, ({ name }) => pathOf(name));
  return (
    <div class={found.staleFromMs === undefined ? "page alone" : "page alone stale"}>
      <h1>Jobs</h1>
      <Freshness live={live} of={found} what="the jobs" />
      {found.value?.length === 0 && (
        <Empty>
          There are no jobs. Add one under <code>jobs</code> in the config.
        </Empty>
      )}
      {jobs.slice(0, isWhole ? undefined : FIRST_SHOWN).map(({ item, problems }) => (
        <JobCard key={item.name} live={live} job={item} problems={problems} startsOpen={jobs.length <= 3} />
      ))}
      {!isWhole && jobs.length > FIRST_SHOWN && (
        <More label={`Show all ${formatCount(jobs.length)} jobs`} onMore={() => setWhole(true)} />
      )}
    </div>
  );
}
