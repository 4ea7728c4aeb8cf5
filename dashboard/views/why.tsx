import type { Cause, Child, HookRun, Run } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { msOf } from "../model/format.ts";
import { outputLink } from "../model/route.ts";
import { Card, Freshness, Sentence, Time } from "./parts.tsx";
import { LastLines } from "./terminal.tsx";

const QUOTED_LINES = 5;

/** A time that leads to a child's output at that time. */
function Moment({ path, wallMs }: { path: string; wallMs: number }) {
  if (path === "") return <Time wallMs={wallMs} />;
  return (
    <a class="moment" href={outputLink(path, wallMs)} title={`The output of ${path} at this time`}>
      <Time wallMs={wallMs} />
    </a>
  );
}

function Step({ cause: { path, run, time, text, lastLines } }: { cause: Cause }) {
  return (
    <li>
      <Moment path={path} wallMs={msOf(time)} />
      <div>
        <Sentence text={text} /> {run > 0 && <span class="muted">(run {run})</span>}
        <LastLines lines={lastLines.slice(-QUOTED_LINES)} />
      </div>
    </li>
  );
}

function Ending({ path, run }: { path: string; run: Run }) {
  return (
    <li>
      <Moment path={path} wallMs={msOf(run.endTime ?? run.startTime)} />
      <div>
        Run {run.run} <Sentence text={run.endReason || "has no recorded end"} />
        <LastLines lines={run.lastLines.slice(-QUOTED_LINES)} />
      </div>
    </li>
  );
}

function Hook({ path, hook: { run, endTime, text, lastLines } }: { path: string; hook: HookRun }) {
  return (
    <li>
      <Moment path={path} wallMs={msOf(endTime)} />
      <div>
        {run > 0 ? `Run ${run}` : "It"} <Sentence text={text} />
        <LastLines lines={lastLines.slice(-QUOTED_LINES)} />
      </div>
    </li>
  );
}

export function Why({ live, child }: { live: Live; child: Child }) {
  const found = usePolled(
    live,
    {
      key: `why ${child.path}`,
      everyMs: 10_000,
      load: ({ supervisor }, options) => supervisor.explainChild({ path: child.path }, options),
    },
    [child.state, child.run, child.otherRun?.run, child.severity, child.hook],
  );
  const { value } = found;
  // For a set of replicas, the answer is about one of them.
  const path = value?.child?.path ?? child.path;
  return (
    <Card title="Why">
      <Freshness live={live} of={found} what="the reason" />
      {value && (
        <p>
          <Sentence text={value.summary} />
        </p>
      )}
      {value?.causes.some((cause) => cause.path !== "" && cause.path !== path) && (
        <>
          <h3>Causes, nearest first</h3>
          <ol class="chain">
            {value.causes.map((cause) => (
              <Step key={`${cause.path} ${cause.run}`} cause={cause} />
            ))}
          </ol>
        </>
      )}
      {value?.lastRun?.endTime && (
        <>
          <h3>Last run to end</h3>
          <ol class="chain">
            <Ending path={path} run={value.lastRun} />
          </ol>
        </>
      )}
      {value && value.hooks.length > 0 && (
        <>
          <h3>Hooks</h3>
          <ol class="chain">
            {value.hooks.map((hook) => (
              <Hook key={hook.hook} path={path} hook={hook} />
            ))}
          </ol>
        </>
      )}
      {value && value.earlierRuns.length > 0 && (
        <details>
          <summary>Earlier runs ({value.earlierRuns.length})</summary>
          <ol class="chain">
            {value.earlierRuns.map((earlier) => (
              <Ending key={earlier.run} path={path} run={earlier} />
            ))}
          </ol>
        </details>
      )}
    </Card>
  );
}
