import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  Action,
  type ReportSchema,
  RestartService,
  type Decision as WireDecision,
} from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { Bell } from "../../../lib/async/bell.ts";
import type { RestartConfig } from "../../../lib/config/types.ts";
import { toDuration, toMs } from "../../../lib/rpc/time.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Catalog } from "../config/catalog.ts";
import type { Driver } from "../state/driver.ts";
import type { Decision, Report } from "../tree/model.ts";
import { keepStreamTo } from "./peer-stream.ts";

/** Past this many unanswered reports, the oldest are forgotten. */
const MAX_OUTSTANDING = 20_000;
const BATCH_REPORTS = 1000;

type WireReport = MessageInitShape<typeof ReportSchema>;

function toWire(report: Report, restart: RestartConfig): WireReport {
  const { ageMs, exitCode, ...rest } = report;
  return {
    ...rest,
    age: toDuration(ageMs),
    exitCode: exitCode ?? undefined,
    policy: {
      maxRestarts: restart.maxRestarts ?? undefined,
      window: toDuration(restart.windowMs),
      backoffBase: restart.backoffBase,
      maxBackoff: toDuration(restart.maxBackoffMs),
      delay: toDuration(restart.delayMs),
      recoveryTimeout: toDuration(restart.recoveryTimeoutMs),
      fatalExitCodes: [...restart.fatalExitCodes],
      escalate: restart.escalate,
    },
  };
}

function fromWire({ action, delay, reason }: WireDecision): Decision | undefined {
  if (action === Action.RESTART) return { action: "restart", delayMs: toMs(delay) ?? 0, reason };
  if (action === Action.PARK) return { action: "park", trialAfterMs: toMs(delay), reason };
  return action === Action.ESCALATE ? { action: "escalate", reason } : undefined;
}

/** Sends each failure to the restart-manager, again on every new stream until it is answered. */
export function connectDecisions(service: Service, driver: Driver, catalog: Catalog): void {
  const peer = service.peer("restart-manager");
  const outstanding = new Map<number, WireReport>();
  const unsent = new Set<number>();
  const bell = new Bell();

  driver.observe({
    act({ effects }) {
      for (const effect of effects) {
        if (effect.type !== "report") continue;
        const { path, run, undecided } = effect.report;
        if (undecided) peer.recordUnanswered();
        outstanding.set(run, toWire(effect.report, (catalog.child(path) ?? catalog.config.root).restart));
        unsent.add(run);
        for (const oldest of outstanding.keys()) {
          if (outstanding.size <= MAX_OUTSTANDING) break;
          outstanding.delete(oldest);
          unsent.delete(oldest);
        }
        bell.ring();
      }
    },
  });

  const take = (): { reports: WireReport[] } | undefined => {
    const runs = [...unsent].slice(0, BATCH_REPORTS);
    for (const run of runs) unsent.delete(run);
    return runs.length > 0 ? { reports: runs.flatMap((run) => outstanding.get(run) ?? []) } : undefined;
  };

  keepStreamTo(service, driver, "restart-manager", async (signal) => {
    unsent.clear();
    for (const run of outstanding.keys()) unsent.add(run);
    for await (const { decisions } of peer
      .client(RestartService)
      .decide(bell.stream(take, signal), { signal })) {
      for (const answer of decisions) {
        const { path, run } = answer;
        const decision = fromWire(answer);
        // A late decision does not answer the report that says we went on without it.
        if (!decision || !outstanding.get(run)?.undecided) outstanding.delete(run);
        if (decision) driver.post({ type: "decided", path, run, decision });
      }
    }
  });
}
