import {
  type IncidentSettings,
  IncidentState,
  type ReportTroublesRequest,
  type RestartService,
} from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { childController } from "../../../lib/async/wait.ts";
import { sinkOf } from "../../../lib/incidents/sink-wire.ts";
import { SERVICE_NAMES } from "../../../lib/instance/endpoints.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { pageOf } from "../../../lib/rpc/paging.ts";
import { invalid } from "../../../lib/rpc/refusals.ts";
import { toMs } from "../../../lib/rpc/time.ts";
import { batchLength } from "../../../lib/tasks/limits.ts";
import { isWithin } from "../../../lib/tree-path.ts";
import { keyOf } from "../core/incidents.ts";
import type { Incidents, RawTroubleReport, Settings } from "./incidents.ts";
import { SupervisorWatch } from "./supervisor-watch.ts";
import { kindOf, resolvedByOf, stateOf } from "./wire.ts";

function settingsOf({ sinks, dependencies, remind, ...rest }: IncidentSettings): Settings {
  return {
    ...rest,
    sinks: sinks.map(sinkOf),
    dependencies: new Map(dependencies.map(({ path, dependsOn }) => [path, dependsOn])),
    remindMs: toMs(remind),
  };
}

function troubleReportOf({
  troubles,
  recoveries,
}: ReportTroublesRequest): Omit<RawTroubleReport, "source" | "all"> {
  return {
    troubles: troubles.flatMap(({ path, kind: code, count, owner, cause, lastLines, signature, culprit }) => {
      const kind = kindOf(code);
      return kind ? [{ path, kind, count, owner, cause, lastLines, signature, culprit }] : [];
    }),
    recoveries: recoveries.flatMap(({ path, kind: code, resolution, resolvedBy }) => {
      const kind = kindOf(code);
      return kind ? [{ path, kind, why: resolution, by: resolvedByOf(resolvedBy) }] : [];
    }),
  };
}

export function incidentHandlers(incidents: Incidents) {
  /** Each source's newest stream. A request that still arrives on an older one is out of date. */
  const streams = new Map<string, AbortController>();
  const supervisor = new SupervisorWatch(incidents);

  return {
    listIncidents(request) {
      const { state, path } = request;
      if (IncidentState[state] === undefined) throw invalid("BAD_STATE", `${state} is not an IncidentState`);
      const wanted = incidents
        .list()
        .filter((incident) => isWithin(incident.path, path))
        .filter((incident) => state === IncidentState.UNSPECIFIED || stateOf(incident) === state);
      const whole = pageOf(wanted, request).items;
      const bytesOf = (incident: unknown): number => Buffer.byteLength(JSON.stringify(incident));
      const pageSize = batchLength(whole, bytesOf, whole.length);
      const { items, nextPageToken } = pageOf(wanted, { pageToken: request.pageToken, pageSize });
      return { incidents: incidents.messagesOf(items), nextPageToken, warnings: incidents.warnings };
    },

    async *reportTroubles(requests, { signal }) {
      const stream = childController(signal);
      let source: string | undefined;
      /** The keys of the troubles that this stream has reported. Null once its first full list is complete. */
      let reported: Set<string> | null = new Set();
      let isWatched = false;
      try {
        for await (const request of requests) {
          if (source === undefined) {
            source = SERVICE_NAMES.find((name) => name === request.source);
            if (source === undefined) throw invalid("BAD_SOURCE", "source must be a service's name");
            streams.get(source)?.abort();
            streams.set(source, stream);
          }
          const { settings, complete } = request;
          if (settings && !stream.signal.aborted) incidents.configure(settingsOf(settings));
          await incidents.untilConfigured(stream.signal);
          if (stream.signal.aborted) return;
          if (source === "supervisor" && !isWatched) supervisor.onConnect();
          isWatched = source === "supervisor" && !request.shuttingDown;
          const report = troubleReportOf(request);
          for (const trouble of report.troubles) reported?.add(keyOf(trouble));
          incidents.apply({ ...report, source, all: complete ? reported : null });
          if (complete) reported = null;
          yield {};
        }
      } finally {
        if (isWatched && streams.get("supervisor") === stream) supervisor.onDisconnect();
        stream.abort();
      }
    },
  } satisfies Partial<Handlers<typeof RestartService>>;
}
