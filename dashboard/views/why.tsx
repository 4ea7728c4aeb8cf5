import type { Cause, Child, Run } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { usePolled } from "../data/hooks.ts";
import type { Live } from "../data/live.ts";
import { formatMessage, msOf } from "../model/format.ts";
import { Card, Notice, PathLink, Quote, Time } from "./parts.tsx";

const QUOTED_LINES = 5;

function Link({ cause }: { cause: Cause }) {
  const { path, run, time, text, lastLines } = cause;
  const named = path !== "" && text.startsWith(`${path} `);
  return (
    <li>
      <Time wallMs={msOf(time)} />
      <div>
        {named && <PathLink path={path} />}
        {formatMessage(named ? text.slice(path.length) : text)}{" "}
        {run > 0 && <span class="muted">(run {run})</span>}
        <Quote lines={lastLines.slice(-QUOTED_LINES)} />
      </div>
    </li>
  );
}

function Ending({ run }: { run: Run }) {
  return (
    <li>
      <Time wallMs={msOf(run.endTime ?? run.startTime)} />
      <div>
        Run {run.run} {formatMessage(run.endReason || "has no recorded end")}
        <Quote lines={run.lastLines.slice(-QUOTED_LINES)} />
      </div>
    </li>
  );
}

export function Why({ live, child }: { live: Live; child: Child }) {
  const { path, state, run } = child;
  const { value, problem } = usePolled(
    live.active,
    5000,
    (options) => live.api.supervisor.explainChild({ path }, options),
    [path, state, run],
  );
  return (
    <Card title="Why">
      {problem && <Notice tone="warn">This may be out of date: {problem}.</Notice>}
      {value && <p class="summary">{formatMessage(value.summary)}</p>}
      {value?.causes.some((cause) => cause.path !== "" && cause.path !== path) && (
        <>
          <h3>Causes, nearest first</h3>
          <ol class="chain">
            {value.causes.map((cause) => (
              <Link key={`${cause.path} ${cause.run}`} cause={cause} />
            ))}
          </ol>
        </>
      )}
      {value?.lastRun?.endTime && (
        <>
          <h3>Last run to end</h3>
          <ol class="chain">
            <Ending run={value.lastRun} />
          </ol>
        </>
      )}
      {value && value.earlierRuns.length > 0 && (
        <details>
          <summary>Earlier runs ({value.earlierRuns.length})</summary>
          <ol class="chain">
            {value.earlierRuns.map((earlier) => (
              <Ending key={earlier.run} run={earlier} />
            ))}
          </ol>
        </details>
      )}
    </Card>
  );
}
