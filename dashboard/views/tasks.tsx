// A pool's tasks, and what can be done with all of them at once.
import { useState } from "preact/hooks";
import { type Pool, PoolState, TaskAction, TaskState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { capitals } from "../../lib/rpc/enums.ts";
import { type Actions, useActions } from "../data/actions.ts";
import { setParams } from "../data/address.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { changeAll, tasksOf } from "../data/tasks.ts";
import { formatCount } from "../model/format.ts";
import type { Params } from "../model/route.ts";
import { ActionButton, ActionReport } from "./actions.tsx";
import { Card, Empty, Freshness, More, Segments } from "./parts.tsx";
import { Search } from "./search.tsx";
import { TaskDetail, TaskRow } from "./task.tsx";

const AT_A_TIME = 50;
const STATES = ["dead", "running", "queued", "delayed", "succeeded", "cancelled"] as const;

type StateName = (typeof STATES)[number];

interface BulkProps {
  readonly live: Live;
  readonly pool: Pool;
  readonly pools: readonly Pool[];
  readonly state: StateName;
  readonly name: string;
  readonly group: string;
  readonly actions: Actions;
}

function Bulk({ live, pool, pools, state, name, group, actions }: BulkProps) {
  const [picked, setPicked] = useState("");
  const isDead = state === "dead";
  if (!live.api.canControl || pool[state] === 0 || !(isDead || state === "queued" || state === "delayed"))
    return null;
  // A removed pool runs nothing, so its tasks can be tried only in another.
  const isRemoved = pool.state === PoolState.REMOVED;
  const others = isRemoved ? pools.filter((other) => other.state !== PoolState.REMOVED) : [];
  const target = (others.find((other) => other.name === picked) ?? others[0])?.name;
  const which = `every ${isDead ? "dead" : "queued and delayed"} task${name && ` named "${name}"`}${group && ` in the group "${group}"`} of ${pool.name}`;
  const button = (verb: string, action: TaskAction, toPool?: string) => (
    <ActionButton
      key={verb}
      actions={actions}
      name={`The ${verb.toLowerCase()} of all`}
      question={`${verb} ${which}${toPool ? `, to run in ${toPool}` : ""}?`}
      act={() => changeAll(live.api, { pool: pool.name, action, name, group, toPool })}
    >
      {verb} all{toPool && (isDead ? " in" : " to")}
    </ActionButton>
  );
  return (
    <div class="controls">
      {isDead && !isRemoved && button("Retry", TaskAction.RETRY)}
      {target &&
        (isDead ? button("Retry", TaskAction.RETRY, target) : button("Move", TaskAction.MOVE, target))}
      {target && (
        <select
          aria-label="The pool that takes them"
          value={target}
          onChange={(event) => setPicked(event.currentTarget.value)}
        >
          {others.map((other) => (
            <option key={other.name}>{other.name}</option>
          ))}
        </select>
      )}
      {isDead ? button("Discard", TaskAction.DISCARD) : button("Cancel", TaskAction.CANCEL)}
    </div>
  );
}

export function Tasks(props: { live: Live; name: string; pools: readonly Pool[]; params: Params }) {
  const { live, pools, params } = props;
  const pool = pools.find(({ name }) => name === props.name);
  const [firstState] = useState(() => STATES.find((each) => pool && pool[each] > 0) ?? "queued");
  const state = STATES.find((each) => each === params.state) ?? firstState;
  const { name = "", group = "", task: openId } = params;
  const [limit, setLimit] = useState(AT_A_TIME);
  const actions = useActions(live);
  const request = { pool: props.name, name, group, state: TaskState[capitals(state)] };
  const found = usePolled(live, pool && tasksOf(request, limit), [limit]);
  if (!pool) return <ActionReport actions={actions} />;

  const tasks = found.value?.items ?? [];
  const pick = (changes: Params): void => {
    setLimit(AT_A_TIME);
    setParams({ ...changes, task: undefined });
  };
  const shared = { live, actions, isRemoved: pool.state === PoolState.REMOVED };
  return (
    <Card title="Tasks">
      <div class="tools">
        <Segments
          label="State"
          choices={STATES.map((each) => [each, `${each} ${formatCount(pool[each])}`] as const)}
          value={state}
          onPick={(state) => pick({ state })}
        />
        <Search label="Only the name" value={name} onSettle={(name) => pick({ name })} />
        <Search
          label="Only the group"
          value={group}
          onSettle={(group) => pick({ group })}
          hasShortcut={false}
        />
        <Bulk
          live={live}
          pool={pool}
          pools={pools}
          state={state}
          name={name}
          group={group}
          actions={actions}
        />
      </div>
      <ActionReport actions={actions} />
      <Freshness live={live} of={found} what="the tasks" />
      {openId && found.value && !tasks.some(({ id }) => id === openId) && (
        <TaskDetail {...shared} id={openId} isAlone />
      )}
      {found.value?.items.length === 0 && (
        <Empty>
          No task {name && `with the whole name "${name}"`} {group && `in the group "${group}"`} is {state}.
        </Empty>
      )}
      <ol class="tasks">
        {tasks.map((task) => (
          <TaskRow key={task.id} {...shared} task={task} isOpen={task.id === openId} />
        ))}
      </ol>
      {found.value?.hasMore && <More onMore={() => setLimit(2 * limit)} />}
    </Card>
  );
}
