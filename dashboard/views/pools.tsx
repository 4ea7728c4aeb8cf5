import { durationMs } from "@bufbuild/protobuf/wkt";
import { type Pool, PoolState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import type { Problem } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { PoolType } from "../../gen/heartwood/supervisor/v1/workers_pb.ts";
import { formatDuration } from "../../lib/config/units.ts";
import { wordsOf } from "../../lib/wording.ts";
import { useActions } from "../data/actions.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { POOLS } from "../data/queries.ts";
import { formatCount } from "../model/format.ts";
import type { Report } from "../model/reports.ts";
import { childLink, type Params, tasksLink } from "../model/route.ts";
import { problemStatus, type Status, worstFirst } from "../model/status.ts";
import { ActionButton, ActionReport } from "./actions.tsx";
import { Controls } from "./controls.tsx";
import { Badge, Empty, Facts, Freshness, PathLink, Sentence } from "./parts.tsx";
import { ProblemList } from "./problems.tsx";
import { Tasks } from "./tasks.tsx";

function pathOf({ name }: Pool): string {
  return `pools/${name}`;
}

function statusOf({ state }: Pool, worst: Problem | undefined): Status {
  if (worst) return problemStatus(worst);
  const tone = state === PoolState.RUNNING ? "good" : state === PoolState.STOPPED ? "idle" : "busy";
  return { label: wordsOf(PoolState, state), tone };
}

function rateOf({ rate }: Pool): string | undefined {
  if (!rate?.per) return undefined;
  return `${formatCount(rate.max)} in ${formatDuration(durationMs(rate.per))}${rate.reached ? ", reached" : ""}`;
}

function PoolCard({ live, pool, problems }: { live: Live; pool: Pool; problems: readonly Problem[] }) {
  const { name, state, detail, loss } = pool;
  const actions = useActions(live);
  const child = live.tree.get(pathOf(pool))?.child;
  const isRemoved = state === PoolState.REMOVED;
  const range = pool.maxWorkers > 0 ? ` (${pool.minWorkers} to ${pool.maxWorkers})` : "";
  const status = statusOf(pool, problems[0]);
  const tasks = (count: number, state: string) => (
    <a href={tasksLink(name, { state })} aria-label={`${formatCount(count)} ${state}`}>
      {formatCount(count)}
    </a>
  );
  const giveUp = async (): Promise<Report> => {
    const { loss: text } = await live.api.pools.discardLostTasks({ pool: name });
    return { tone: "good", title: text ? "The loss is no longer reported." : "It had lost nothing." };
  };
  return (
    <section class="card pool" aria-label={name}>
      <header class="title">
        <h2>
          <PathLink path={name} href={tasksLink(name)} />
        </h2>
        {pool.type !== PoolType.UNSPECIFIED && <span class="chip">{wordsOf(PoolType, pool.type)}</span>}
        <Badge {...status} />
        {problems.length > 0 && state !== PoolState.RUNNING && (
          <span class="chip">{wordsOf(PoolState, state)}</span>
        )}
        <div class="controls">
          {loss && live.api.canControl && (
            <ActionButton
              actions={actions}
              name="The discard"
              question={`Give up on what ${name} has lost?`}
              act={giveUp}
            >
              Give up on lost tasks
            </ActionButton>
          )}
          {child && <Controls live={live} child={child} actions={actions} />}
        </div>
      </header>
      <ActionReport actions={actions} />
      <ProblemList live={live} problems={problems} at={pathOf(pool)} />
      {detail && problems.length === 0 && (
        <p class="muted">
          <Sentence text={detail} />
        </p>
      )}
      {!isRemoved && (
        <div class="load">
          <progress aria-label="Busy slots" value={pool.running} max={Math.max(pool.capacity, 1)} />
          <span>
            {formatCount(pool.running)} of {formatCount(pool.capacity)} slots busy
          </span>
        </div>
      )}
      <Facts
        facts={{
          Workers: child && <a href={childLink(child.path)}>{`${pool.workers}${range}`}</a>,
          Queued: tasks(pool.queued, "queued"),
          "Waiting for their group": pool.blocked > 0 && formatCount(pool.blocked),
          "Put off for over a day": pool.overdue > 0 && formatCount(pool.overdue),
          Delayed: tasks(pool.delayed, "delayed"),
          Stranded: pool.stranded > 0 && formatCount(pool.stranded),
          Succeeded: tasks(pool.succeeded, "succeeded"),
          Dead: tasks(pool.dead, "dead"),
          Cancelled: tasks(pool.cancelled, "cancelled"),
          Breaker: !isRemoved && (pool.breaker ? (pool.breaker.open ? "open" : "closed") : "off"),
          Rate: rateOf(pool),
          Throttled: pool.throttled && "by a rate limit",
          "At once in a group": pool.maxPerGroup > 0 && formatCount(pool.maxPerGroup),
        }}
      />
    </section>
  );
}

/** All pools; or with a name, that pool and its tasks. */
export function PoolsPage({ live, name, params }: { live: Live; name: string; params: Params }) {
  const found = usePolled(live, POOLS);
  const wanted = found.value?.filter((pool) => name === "" || pool.name === name);
  const isEmpty = wanted?.length === 0 && found.staleFromMs === undefined;
  return (
    <div class={found.staleFromMs === undefined ? "page alone" : "page alone stale"}>
      <header class="title">
        <h1>
          {name ? <a href="#/pools">Pools/</a> : "Pools"}
          {name}
        </h1>
      </header>
      <Freshness live={live} of={found} what="the pools" />
      {isEmpty && name === "" && (
        <Empty>
          There are no pools. Add one under <code>worker_pools</code> in the config.
        </Empty>
      )}
      {isEmpty && name !== "" && (
        <Empty>There is no such pool, and it has left no waiting or dead task.</Empty>
      )}
      {worstFirst(wanted ?? [], live.problems, pathOf).map(({ item, problems }) => (
        <PoolCard key={item.name} live={live} pool={item} problems={problems} />
      ))}
      {name !== "" && found.value && (
        <Tasks key={name} live={live} name={name} pools={found.value} params={params} />
      )}
    </div>
  );
}
