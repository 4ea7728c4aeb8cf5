import type { Timestamp } from "@bufbuild/protobuf/wkt";
import type { ComponentChildren } from "preact";
import type { Child, Run } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { msOf } from "../model/format.ts";
import { outputLink } from "../model/route.ts";
import { Card, Freshness, Sentence, Time } from "./parts.tsx";
import { LastLines } from "./terminal.tsx";

const QUOTED_LINES = 5;

/** A line of a chain. Its time leads to the child's output at that time. */
function Step(props: { path: string; time?: Timestamp; lines: string[]; children: ComponentChildren }) {
  const { path } = props;
  const wallMs = msOf(props.time);
  return (
    <li>
      {path === "" ? (
        <Time wallMs={wallMs} />
      ) : (
        <a class="moment" href={outputLink(path, wallMs)} title={`The output of ${path} at this time`}>
          <Time wallMs={wallMs} />
        </a>
      )}
      <div>
        {props.children}
        <LastLines lines={props.lines.slice(-QUOTED_LINES)} />
      </div>
    </li>
  );
}

function Chain({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <>
      <h3>{title}</h3>
      <ol class="chain">{children}</ol>
    </>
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
  const [lastEnded, ...earlier] = [
    value?.lastRun?.endTime ? [value.lastRun] : [],
    value?.earlierRuns ?? [],
  ].flat();
  const ending = ({ run, startTime, endTime, endReason, lastLines }: Run) => (
    <Step key={run} path={path} time={endTime ?? startTime} lines={lastLines}>
      Run {run} <Sentence text={endReason || "has no recorded end"} />
    </Step>
  );
  return (
    <Card title="Why">
      <Freshness live={live} of={found} what="the reason" />
      {value && (
        <p>
          <Sentence text={value.summary} />
        </p>
      )}
      {value?.causes.some((cause) => cause.path !== "" && cause.path !== path) && (
        <Chain title="Causes, nearest first">
          {value.causes.map(({ path, run, time, text, lastLines }) => (
            <Step key={`${path} ${run}`} path={path} time={time} lines={lastLines}>
              <Sentence text={text} /> {run > 0 && <span class="muted">(run {run})</span>}
            </Step>
          ))}
        </Chain>
      )}
      {lastEnded && <Chain title="Last run to end">{ending(lastEnded)}</Chain>}
      {value && value.hooks.length > 0 && (
        <Chain title="Hooks">
          {value.hooks.map(({ hook, run, endTime, text, lastLines }) => (
            <Step key={hook} path={path} time={endTime} lines={lastLines}>
              {run > 0 ? `Run ${run}` : "It"} <Sentence text={text} />
            </Step>
          ))}
        </Chain>
      )}
      {earlier.length > 0 && (
        <details>
          <summary>Earlier runs ({earlier.length})</summary>
          <ol class="chain">{earlier.map(ending)}</ol>
        </details>
      )}
    </Card>
  );
}
