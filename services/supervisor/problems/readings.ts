// Asks the other services what they know, for the rules to judge.

import { HeartbeatService, VerdictStatus } from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { PoolService, PoolState } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import {
  type Incident,
  IncidentState,
  type Mute,
  RestartService,
} from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { allItems, allPages } from "../../../lib/client/paging.ts";
import { messageOf } from "../../../lib/errors.ts";
import type { ServiceName } from "../../../lib/instance/endpoints.ts";
import type { Peer } from "../../../lib/rpc/client.ts";
import { HEALTH_SERVICE } from "../../../lib/rpc/health.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { TreeReader } from "../state/driver.ts";
import { describeFault } from "../tree/wording.ts";
import type { Facts, PoolFacts, Reading, SweepFacts } from "./core/rules.ts";

/** Well within a caller's usual deadline, so that it is told which service does not answer. */
const CALL = { deadlineMs: 2000 } as const;

interface ReadingDeps {
  readonly service: Service;
  readonly driver: TreeReader;
}

export type PoolsReading = Reading<(PoolFacts & { readonly workers: number; readonly waiting: number })[]>;

async function ask<T>(
  { service, driver }: ReadingDeps,
  name: ServiceName,
  call: (peer: Peer) => Promise<T>,
): Promise<Reading<T>> {
  const node = driver.tree.nodes.get(`system/${name}`);
  if (node && node.phase.kind !== "running") {
    if (node.cause.kind !== "failure") return { failure: "is not running yet" };
    return { failure: `${describeFault(node.cause.failure.fault)} and is not back yet` };
  }
  const peer = service.peer(name);
  try {
    return { value: await call(peer) };
  } catch (error) {
    return { failure: `does not answer (${peer.reachability.problem ?? messageOf(error)})` };
  }
}

export function askForPools(deps: ReadingDeps): Promise<PoolsReading> {
  return ask(deps, "pool-manager", async (peer) => {
    const pools = await allItems("pools", (pageToken) =>
      peer.client(PoolService).listPools({ pageToken }, CALL),
    );
    return pools.map((pool) => ({
      ...pool,
      failure: pool.state === PoolState.FAILING ? pool.detail : undefined,
      isRemoved: pool.state === PoolState.REMOVED,
      waiting: pool.queued + pool.delayed + pool.running,
    }));
  });
}

async function readSweep(peer: Peer, mask: (text: string) => string): Promise<SweepFacts> {
  const collector = peer.client(HeartbeatService);
  const pages = await allPages((pageToken) =>
    collector.listVerdicts({ pageToken, problemsOnly: true }, CALL),
  );
  const components = pages
    .flatMap((page) => page.verdicts)
    .flatMap(({ path, component, status }) => {
      if (!component || component.healthy) return [];
      const lasting = status === VerdictStatus.FAILING;
      return { path, name: component.name, error: mask(component.lastError), lasting };
    });
  const { sweep } = pages[0];
  const gaps = pages.flatMap((page) => page.gaps);
  return { components, gaps, isStalled: sweep?.stalled ?? false, deadmanProblems: sweep?.warnings ?? [] };
}

export async function readServices(
  deps: ReadingDeps,
  mask: (text: string) => string,
): Promise<Pick<Facts, "pools" | "sinks" | "sweep" | "gateway">> {
  const [pools, sinks, sweep, gateway] = await Promise.all([
    askForPools(deps),
    ask(deps, "restart-manager", (peer) => peer.client(RestartService).listSinks({}, CALL)),
    ask(deps, "heartbeat-collector", (peer) => readSweep(peer, mask)),
    ask(deps, "gateway", (peer) => peer.client(HEALTH_SERVICE).check({}, CALL)),
  ]);
  return { pools, sinks, sweep, gateway };
}

const INCIDENTS_EXPLAINED = 20;

/** None if the restart-manager does not answer, which is among the problems. */
export async function readMutes(deps: ReadingDeps, path: string): Promise<Mute[]> {
  const reading = await ask(deps, "restart-manager", (peer) =>
    peer.client(RestartService).listMutes({ path }, CALL),
  );
  return "value" in reading ? reading.value.mutes : [];
}

/** As `readMutes`. */
export async function readOpenIncidents(deps: ReadingDeps, path: string): Promise<Incident[]> {
  const request = { path, state: IncidentState.OPEN, pageSize: INCIDENTS_EXPLAINED };
  const reading = await ask(deps, "restart-manager", (peer) =>
    peer.client(RestartService).listIncidents(request, CALL),
  );
  return "value" in reading ? reading.value.incidents : [];
}
