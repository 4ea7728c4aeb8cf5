import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  IncidentKind,
  type ReportTroublesRequestSchema,
  ResolvedBy,
  RestartService,
  type TroubleSchema,
} from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { keepNewest } from "../../../lib/bounded.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import type { Service } from "../../../lib/service/service.ts";
import { keyOf, type Recovery, type Trouble } from "../core/troubles.ts";
import type { Sweeper } from "./sweeper.ts";

const BATCH_TROUBLES = 50;
/** Past this many, the oldest untold recovery is forgotten. */
const MAX_RECOVERIES = 50_000;

type Request = MessageInitShape<typeof ReportTroublesRequestSchema>;

function wireOf(trouble: Trouble): MessageInitShape<typeof TroubleSchema> {
  const { path, kind, owner, cause } = trouble;
  const lastLines = kind === "component_failed" ? [...trouble.errors] : [];
  const count = Math.max(lastLines.length, 1);
  return {
    path,
    kind: IncidentKind[capitals(kind)],
    count,
    owner,
    cause,
    lastLines,
    signature: kind === "component_failed" ? trouble.names.join() : "",
  };
}

/** Keeps the restart-manager told of the troubles that sweeps find. */
export function reportTroubles(service: Service, sweeper: Sweeper): void {
  const { record } = sweeper;
  const recoveries = new Map<string, Recovery>();
  sweeper.onSweep((_, over) => {
    for (const recovery of over) recoveries.set(keyOf(recovery), recovery);
    keepNewest(recoveries, MAX_RECOVERIES);
  });

  function requests(signal: AbortSignal): AsyncIterable<Request> {
    const told = new Map<string, string>();
    let toldText: string | undefined;
    return sweeper.swept.stream((): Request | undefined => {
      if (record.text === toldText && recoveries.size === 0) return undefined;
      const over = [...recoveries.values()].slice(0, BATCH_TROUBLES);
      for (const key of over.map(keyOf)) {
        recoveries.delete(key);
        told.delete(key);
      }
      const troubles: Trouble[] = [];
      // A trouble that has come back is told only after its recovery, which would otherwise end it.
      for (const [key, trouble] of recoveries.size === 0 ? record.troubles : []) {
        if (troubles.length === BATCH_TROUBLES) break;
        const text = JSON.stringify(trouble);
        if (told.get(key) !== text) troubles.push(trouble);
        told.set(key, text);
      }
      const complete = recoveries.size === 0 && troubles.length < BATCH_TROUBLES;
      toldText = complete ? record.text : undefined;
      return {
        source: service.name,
        troubles: troubles.map(wireOf),
        recoveries: over.map(({ path, kind, why, by }) => ({
          path,
          kind: IncidentKind[capitals(kind)],
          resolution: why,
          resolvedBy: ResolvedBy[capitals(by)],
        })),
        complete,
      };
    }, signal);
  }

  service.keepOpen("troubles", async (signal) => {
    if (!(await sweeper.swept.until(() => sweeper.verdicts !== undefined, signal))) return;
    const client = service.peer("restart-manager").client(RestartService);
    for await (const _ of client.reportTroubles(requests(signal), { signal }));
  });
}
