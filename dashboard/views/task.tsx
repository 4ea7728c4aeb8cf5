// One task: its row in a list, and all that is known of it.
import { useMemo } from "preact/hooks";
import { type Data, type Task, TaskState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { inert } from "../../lib/inert.ts";
import { wordsOf } from "../../lib/wording.ts";
import type { Actions } from "../data/actions.ts";
import { setParams } from "../data/address.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { formatCount, msOf, plainText } from "../model/format.ts";
import type { Report } from "../model/reports.ts";
import { outputLink } from "../model/route.ts";
import type { Status, Tone } from "../model/status.ts";
import { describeData } from "../model/task-data.ts";
import { ActionButton } from "./actions.tsx";
import { Badge, Facts, Freshness, NextLink, Sentence, Time } from "./parts.tsx";
import { LastLines, Quote } from "./terminal.tsx";

const TONES: Partial<Record<TaskState, Tone>> = {
  [TaskState.RUNNING]: "busy",
  [TaskState.SUCCEEDED]: "good",
  [TaskState.DEAD]: "bad",
};

interface Shared {
  readonly live: Live;
  readonly actions: Actions;
  /** Whether its pool has been removed. */
  readonly isRemoved: boolean;
}

function statusOf({ state }: Task): Status {
  return { label: wordsOf(TaskState, state), tone: TONES[state] ?? "idle" };
}

function Buttons({ live, actions, isRemoved, task: { id, name, state } }: Shared & { task: Task }) {
  const { pools, canControl } = live.api;
  if (!canControl) return null;
  const button = (verb: string, call: () => Promise<unknown>, done: string, question?: string) => {
    const act = async (): Promise<Report> => {
      await call();
      if (verb === "Discard") setParams({ task: undefined });
      return { tone: "good", title: `The task ${plainText(name)} ${done}.`, text: `Its id is ${id}.` };
    };
    return (
      <ActionButton
        actions={actions}
        name={`The ${verb.toLowerCase()} of ${id}`}
        question={question}
        act={act}
      >
        {verb}
      </ActionButton>
    );
  };
  const isWanted = state === TaskState.QUEUED || state === TaskState.DELAYED || state === TaskState.RUNNING;
  const canRetry = (state === TaskState.DEAD || state === TaskState.CANCELLED) && !isRemoved;
  const question = `Discard the task ${plainText(name)}? Its payload is lost.`;
  return (
    <div class="controls">
      {canRetry && button("Retry", () => pools.retryTask({ id }), "is queued again")}
      {isWanted && button("Cancel", () => pools.cancelTask({ id }), "is cancelled")}
      {state === TaskState.DEAD &&
        button("Discard", () => pools.discardTask({ id }), "is discarded", question)}
    </div>
  );
}

function DataQuote({ title, data }: { title: string; data: Data | undefined }) {
  const { lines, note } = useMemo(() => describeData(data), [data]);
  return (
    <>
      <h3>{title}</h3>
      <Quote>{lines.map(inert).join("\n")}</Quote>
      {note && (
        <p class="muted">
          <Sentence text={note} />
        </p>
      )}
    </>
  );
}

/** `isAlone` is for a task that is not in the list, as when it has just changed its state. */
export function TaskDetail({
  id,
  isAlone,
  isRunning,
  change,
  ...shared
}: Shared & { id: string; isAlone?: boolean; isRunning?: boolean; change?: unknown }) {
  const { live } = shared;
  const found = usePolled(
    live,
    // A payload can be megabytes, and a row that is in the list says when to read it again. Only a running
    // task changes unseen, by its checkpoints.
    {
      key: `task ${id}`,
      everyMs: isAlone || isRunning ? 3000 : 60_000,
      load: ({ pools }, options) => pools.getTask({ id }, options),
    },
    [change],
  );
  const task = found.value?.task;
  const time = (at: Task["endTime"]) => at && <Time wallMs={msOf(at)} />;
  return (
    <section class="task" aria-label={`Task ${id}`}>
      <Freshness live={live} of={found} what="the task" />
      {task && isAlone && (
        <header class="title">
          <strong>{plainText(task.name)}</strong>
          <Badge {...statusOf(task)} />
          <Buttons {...shared} task={task} />
        </header>
      )}
      {task && (
        <>
          <Facts
            facts={{
              Id: <code>{id}</code>,
              Key: plainText(task.key),
              Group: plainText(task.group),
              Priority: task.priority !== 0 && String(task.priority),
              Attempts: formatCount(task.attempts),
              Submitted: time(task.createTime),
              Due: time(task.dueTime),
              Began: time(task.startTime),
              Ended: time(task.endTime),
            }}
          />
          {task.error && <h3>Error</h3>}
          <LastLines
            lines={[task.error?.message, task.error?.stack].flatMap((text) => (text ? text.split("\n") : []))}
          />
          <DataQuote title="Payload" data={task.payload} />
          {task.checkpoint && <DataQuote title="Checkpoint" data={task.checkpoint} />}
          {task.state === TaskState.SUCCEEDED && <DataQuote title="Result" data={task.result} />}
          {task.startTime && !shared.isRemoved && (
            <NextLink
              link={{
                label: "The workers' output then",
                href: outputLink(`pools/${task.pool}`, msOf(task.endTime)),
              }}
            />
          )}
        </>
      )}
    </section>
  );
}

export function TaskRow({ task, isOpen, ...shared }: Shared & { task: Task; isOpen: boolean }) {
  const { id, name, state, error, progress, attempts } = task;
  const percent = progress && `${Math.round(progress.fraction * 100)}% ${progress.message}`;
  return (
    <li>
      <div class="task-row">
        <button
          type="button"
          class="opener"
          aria-expanded={isOpen}
          onClick={() => setParams({ task: isOpen ? undefined : id })}
        >
          <Badge {...statusOf(task)} />
          <Time wallMs={msOf(task.endTime ?? task.dueTime ?? task.startTime ?? task.createTime)} />
          <strong>{plainText(task.group ? `${name} (${task.group})` : name)}</strong>
          <span class="detail">{plainText(percent ?? error?.message.split("\n")[0] ?? task.key)}</span>
        </button>
        <Buttons {...shared} task={task} />
      </div>
      {isOpen && (
        <TaskDetail
          {...shared}
          id={id}
          isRunning={state === TaskState.RUNNING}
          change={`${state} ${attempts}`}
        />
      )}
    </li>
  );
}
