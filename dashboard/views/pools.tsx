import { type Pool, PoolState } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { PoolType } from "../../gen/heartwood/supervisor/v1/workers_pb.ts";
import { allPages } from "../data/api.ts";
import { usePolled } from "../data/hooks.ts";
import type { Live } from "../data/live.ts";
import { formatCount, formatMessage } from "../model/format.ts";
import { linkTo } from "../model/route.ts";
import type { Tone } from "../model/tree.ts";
import { Controls } from "./controls.tsx";
import { Badge, Empty, Facts, Notice } from "./parts.tsx";

const TONES: Partial<Record<PoolState, Tone>> = {
  [PoolState.RUNNING]: "good",
  [PoolState.FAILING]: "bad",
  [PoolState.DRAINING]: "busy",
};

function PoolCard({ live, pool }: { live: Live; pool: Pool }) {
  const child = live.children.find(({ path }) => path === `pools/${pool.name}`);
  const range = pool.maxWorkers > 0 ? ` (${pool.minWorkers} to ${pool.maxWorkers})` : "";
  return (
    <section class="card pool" aria-label={pool.name}>
      <header class="title">
        <h2>
          {child ? (
            <a class="path" href={linkTo(child.path)}>
              {pool.name}
            </a>
          ) : (
            pool.name
          )}
        </h2>
        <span class="chip">{PoolType[pool.type]?.toLowerCase()}</span>
        <Badge label={PoolState[pool.state]?.toLowerCase() ?? "unknown"} tone={TONES[pool.state] ?? "idle"} />
        {child && <Controls live={live} child={child} />}
      </header>
      {pool.detail && <Notice tone="warn">{formatMessage(pool.detail)}</Notice>}
      <div class="load">
        <progress aria-label="Busy slots" value={pool.running} max={Math.max(pool.capacity, 1)} />
        <span>
          {formatCount(pool.running)} of {formatCount(pool.capacity)} slots busy
        </span>
      </div>
      <Facts
        facts={{
          Workers: `${pool.workers}${range}`,
          Queued: formatCount(pool.queued),
          Delayed: formatCount(pool.delayed),
          Succeeded: formatCount(pool.succeeded),
          Dead: formatCount(pool.dead),
          Cancelled: formatCount(pool.cancelled),
        }}
      />
    </section>
  );
}

export function PoolsPage({ live }: { live: Live }) {
  const { value, problem } = usePolled(
    live.active,
    1000,
    (options) => allPages((pageToken) => live.api.pools.listPools({ pageToken }, options)),
    [],
  );
  const pools = value?.flatMap((page) => page.pools);
  return (
    <div class="page alone">
      <h1>Pools</h1>
      {problem && <Notice tone="warn">The pools cannot be read: {problem}.</Notice>}
      {pools?.length === 0 && (
        <Empty>
          There are no pools. Add one under <code>worker_pools</code> in the config.
        </Empty>
      )}
      {pools?.map((pool) => (
        <PoolCard key={pool.name} live={live} pool={pool} />
      ))}
    </div>
  );
}
