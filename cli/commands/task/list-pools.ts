import { ListPoolsResponseSchema, type Pool, PoolState } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { PoolType } from "../../../gen/heartwood/supervisor/v1/workers_pb.ts";
import { allItems } from "../../../lib/client/paging.ts";
import type { ClientOptions } from "../../options.ts";
import { type Cell, type Column, table } from "../../output/table.ts";
import { print, printJson, type Style } from "../../output/terminal.ts";
import { withPoolClient } from "./client.ts";

const COUNTS = ["queued", "delayed", "running", "succeeded", "dead", "cancelled"] as const;
const STYLES: Partial<Record<PoolState, Style>> = {
  [PoolState.RUNNING]: "green",
  [PoolState.FAILING]: "red",
  [PoolState.DRAINING]: "yellow",
};

function detailOf({ detail, stranded, loss }: Pool): string {
  return [detail, stranded > 0 && `${stranded} stranded`, loss].filter(Boolean).join("; ");
}

function rowOf(pool: Pool): Cell[] {
  return [
    pool.name,
    pool.type === PoolType.UNSPECIFIED ? "" : PoolType[pool.type].toLowerCase(),
    {
      text: PoolState[pool.state].toLowerCase(),
      style: pool.dead + pool.stranded > 0 || pool.loss ? "red" : STYLES[pool.state],
    },
    pool.maxWorkers > 0 ? `${pool.workers} (${pool.minWorkers}-${pool.maxWorkers})` : String(pool.workers),
    ...COUNTS.map((count) => String(pool[count])),
    detailOf(pool),
  ];
}

export async function listPools(options: ClientOptions): Promise<void> {
  const pools = await withPoolClient(options, (client) =>
    allItems("pools", (pageToken) => client.listPools({ pageToken })),
  );
  if (options.json) return printJson(ListPoolsResponseSchema, { pools });
  if (pools.length === 0) return print("The config has no worker_pools.");
  const columns: Column[] = [
    ...["POOL", "TYPE", "STATE", "WORKERS"],
    ...COUNTS.map((count): Column => ({ title: count.toUpperCase(), align: "right" })),
    { title: pools.some(detailOf) ? "DETAIL" : "" },
  ];
  print(table(columns, pools.map(rowOf)));
}
