// The lists that more than one page reads.

import type { Pool } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import {
  type Incident,
  IncidentState,
  type Mute,
  type SinkStatus,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import type { Job } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { allItems } from "../../lib/client/paging.ts";
import { firstItems, type Listed } from "./api.ts";
import type { Query } from "./polled.ts";

export const POOLS: Query<Pool[]> = {
  key: "pools",
  everyMs: 1000,
  load: ({ pools }, options) => allItems("pools", (pageToken) => pools.listPools({ pageToken }, options)),
};

export const JOBS: Query<Job[]> = {
  key: "jobs",
  everyMs: 1000,
  load: ({ supervisor }, options) =>
    allItems("jobs", (pageToken) => supervisor.listJobs({ pageToken }, options)),
};

export const OPEN_INCIDENTS: Query<Incident[]> = {
  key: "open incidents",
  everyMs: 3000,
  load: ({ restarts }, options) =>
    allItems("incidents", (pageToken) =>
      restarts.listIncidents({ state: IncidentState.OPEN, pageToken }, options),
    ),
};

export const MUTES: Query<Mute[]> = {
  key: "mutes",
  everyMs: 3000,
  load: async ({ restarts }, options) => (await restarts.listMutes({}, options)).mutes,
};

export const SINKS: Query<SinkStatus[]> = {
  key: "sinks",
  everyMs: 3000,
  load: async ({ restarts }, options) => (await restarts.listSinks({ wait: true }, options)).sinks,
};

/** The newest. */
export function resolvedIncidents(limit: number): Query<Listed<Incident>> {
  return {
    key: "resolved incidents",
    everyMs: 10_000,
    load: ({ restarts }, options) =>
      firstItems(
        limit,
        (paging) => restarts.listIncidents({ ...paging, state: IncidentState.RESOLVED }, options),
        (page) => page.incidents,
      ),
  };
}
