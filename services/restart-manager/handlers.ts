import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  Action,
  type DecisionSchema,
  RestartService,
  type Report as WireReport,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { turnOnCompilers } from "../../lib/instance/compilers.ts";
import type { Implementation } from "../../lib/rpc/handlers.ts";
import { pageOf } from "../../lib/rpc/paging.ts";
import { invalid } from "../../lib/rpc/refusals.ts";
import { toDuration, toMs } from "../../lib/rpc/time.ts";
import type { Service } from "../../lib/service/service.ts";
import { ACCESS } from "./access.ts";
import {
  countOf,
  type Decision,
  decide,
  grantFor,
  type History,
  NO_HISTORY,
  type Policy,
  type Report,
} from "./core/decide.ts";
import { incidentHandlers } from "./incidents/handlers.ts";
import type { Incidents } from "./incidents/incidents.ts";
import { onCallHandlers } from "./incidents/on-call-handlers.ts";
import type { Outbox } from "./incidents/outbox.ts";
import type { Store } from "./store.ts";

type WireDecision = MessageInitShape<typeof DecisionSchema>;

/** Children come and go through the API, so past this many the one that failed longest ago is forgotten. */
const MAX_HISTORIES = 25_000;
/** The most that a google.protobuf.Duration may hold. */
const MAX_DURATION_MS = 315_576_000_000_000;

function checked(name: string, value: number | null): number | null {
  if (value === null || (value >= 0 && value <= MAX_DURATION_MS)) return value;
  throw invalid("BAD_REPORT", `a report's ${name} is out of range`);
}

function policyOf({ policy }: WireReport): Policy {
  if (!policy) throw invalid("NO_POLICY", "a report needs a policy");
  return {
    maxRestarts: policy.maxRestarts ?? null,
    windowMs: checked("window", toMs(policy.window)) ?? 0,
    backoffBase: checked("backoff_base", policy.backoffBase) ?? 0,
    maxBackoffMs: checked("max_backoff", toMs(policy.maxBackoff)) ?? 0,
    delayMs: checked("delay", toMs(policy.delay)),
    recoveryTimeoutMs: checked("recovery_timeout", toMs(policy.recoveryTimeout)),
    fatalExitCodes: policy.fatalExitCodes,
    escalate: policy.escalate,
  };
}

function reportOf(wire: WireReport): Report {
  return {
    ...wire,
    ageMs: Math.min(Math.max(toMs(wire.age) ?? 0, 0), MAX_DURATION_MS),
    exitCode: wire.exitCode ?? null,
  };
}

function toWire(path: string, run: number, decision: Decision | null): WireDecision {
  const common = { path, run, reason: decision?.reason };
  if (decision?.action === "restart")
    return { ...common, action: Action.RESTART, delay: toDuration(decision.delayMs) };
  if (decision?.action === "park")
    return { ...common, action: Action.PARK, delay: toDuration(decision.trialAfterMs) };
  return { ...common, action: decision ? Action.ESCALATE : Action.UNSPECIFIED };
}

export function restartImplementation(
  service: Service,
  store: Store,
  incidents: Incidents,
  outbox: Outbox,
): Implementation<typeof RestartService> {
  const histories = store.table<History>("histories");
  const historyOf = (path: string): History => histories.rows.get(path) ?? NO_HISTORY;
  const decisions = service.metrics.counter(
    "heartwood_restart_decisions_total",
    "Failures by what was decided. `undecided` ones were restarted while this service did not answer.",
    ["action"],
  );
  for (const action of ["restart", "park", "escalate", "undecided"]) decisions.inc({ action }, 0);

  const answer = (wire: WireReport): WireDecision => {
    turnOnCompilers();
    const before = historyOf(wire.path);
    const { history, decision } = decide(before, reportOf(wire), policyOf(wire), Math.random());
    if (history !== before) histories.set(wire.path, history);
    histories.keepNewest(MAX_HISTORIES);
    if (history.last !== before.last || history.undecided !== before.undecided)
      decisions.inc({ action: decision?.action ?? "undecided" });
    if (decision) incidents.noteFailure(wire.path, decision.action === "restart" ? decision.delayMs : null);
    return toWire(wire.path, wire.run, decision);
  };

  return {
    service: RestartService,
    access: ACCESS,
    handlers: {
      ...incidentHandlers(incidents),
      ...onCallHandlers(incidents, outbox),
      listHistories(request) {
        const byPath = [...histories.rows].sort(([a], [b]) => (a < b ? -1 : 1));
        const { items, nextPageToken } = pageOf(byPath, request);
        const listed = items.map(([path, { restarts, last, undecided }]) => ({
          path,
          restartsInWindow: countOf(restarts),
          undecidedFailures: undecided.count,
          lastDecision: last ? toWire(path, last.run, last.decision) : undefined,
        }));
        return { histories: listed, nextPageToken };
      },
      async *decide(requests) {
        for await (const { reports, questions } of requests) {
          const answers = reports.map(answer);
          // A history has to outlive a killed process, not a power cut, so a decision waits for no sync.
          store.save();
          const grants = questions.flatMap((wire) => {
            const { path, run } = wire;
            const grant = grantFor(historyOf(path), reportOf(wire), policyOf(wire));
            return grant ? [{ path, run, reason: grant.reason, untilAge: toDuration(grant.untilAgeMs) }] : [];
          });
          yield { decisions: answers, grants };
        }
      },
    },
  };
}
