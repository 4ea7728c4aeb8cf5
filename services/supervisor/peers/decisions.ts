import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  Action,
  type DecideResponse,
  type ReportSchema,
  RestartService,
  type Decision as WireDecision,
} from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { Bell } from "../../../lib/async/bell.ts";
import { toDuration, toMs } from "../../../lib/rpc/time.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Catalog } from "../config/catalog.ts";
import type { Driver } from "../state/driver.ts";
import { type Decision, isUp, type Report } from "../tree/model.ts";
import { decisionFrom, type Grant, type Question } from "./grants.ts";
import { keepStreamTo } from "./peer-stream.ts";

/** Past this many unanswered reports, the oldest are forgotten. */
const MAX_OUTSTANDING = 20_000;
const BATCH_REPORTS = 1000;

type WireReport = MessageInitShape<typeof ReportSchema>;

function takeSome<T>(waiting: Set<T>): T[] {
  const some = [...waiting].slice(0, BATCH_REPORTS);
  for (const each of some) waiting.delete(each);
  return some;
}

function toWire({ report, policy: restart }: Question): WireReport {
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
  const outstanding = new Map<number, Question>();
  const unsent = new Set<number>();
  /** The children with a run that the open stream has yet to ask about. */
  const unasked = new Set<string>();
  const asked = new Map<string, Question & { grant?: Grant }>();
  const bell = new Bell();

  const withPolicy = (report: Report): Question => ({
    report,
    policy: (catalog.child(report.path) ?? catalog.config.root).restart,
  });

  driver.foreseen = (report) => {
    const question = asked.get(report.path);
    return question?.grant && decisionFrom(question, question.grant, withPolicy(report));
  };

  driver.observe({
    act({ effects, changed, tree }) {
      for (const path of changed) {
        if (tree.nodes.has(path)) continue;
        asked.delete(path);
        unasked.delete(path);
      }
      for (const effect of effects) {
        if (effect.type === "spawn") {
          unasked.add(effect.path);
          bell.ringSoon();
        }
        if (effect.type !== "report") continue;
        const { path, run, undecided } = effect.report;
        if (undecided) peer.recordUnanswered();
        outstanding.set(run, withPolicy(effect.report));
        unsent.add(run);
        for (const oldest of outstanding.keys()) {
          if (outstanding.size <= MAX_OUTSTANDING) break;
          outstanding.delete(oldest);
          unsent.delete(oldest);
        }
        if (tree.nodes.get(path)?.phase.kind === "deciding") bell.ring();
        else bell.ringSoon();
      }
    },
  });

  const ask = (path: string): WireReport[] => {
    const node = driver.tree.nodes.get(path);
    if (!node || !isUp(node.phase) || node.spec.restart === "temporary" || !catalog.recipe(path)) return [];
    const { lastRun: run, historyFrom, ageMs, trial } = node;
    const question = withPolicy({
      path,
      run,
      historyFrom,
      ageMs,
      trial,
      exitCode: null,
      silent: false,
      undecided: false,
    });
    asked.set(path, question);
    return [toWire(question)];
  };

  const take = (): { reports: WireReport[]; questions: WireReport[] } | undefined => {
    const reports = takeSome(unsent)
      .flatMap((run) => outstanding.get(run) ?? [])
      .map(toWire);
    // A question is judged on the failures before it, so it must not overtake one.
    const questions = unsent.size === 0 ? takeSome(unasked).flatMap(ask) : [];
    if (reports.length + questions.length > 0) return { reports, questions };
    return unsent.size + unasked.size > 0 ? take() : undefined;
  };

  const onResponse = ({ decisions, grants }: DecideResponse): void => {
    for (const answer of decisions) {
      const { path, run } = answer;
      const decision = fromWire(answer);
      // A late decision does not answer the report that says we went on without it.
      if (!decision || !outstanding.get(run)?.report.undecided) outstanding.delete(run);
      if (decision && driver.tree.nodes.get(path)?.lastRun === run)
        driver.post({ type: "decided", path, run, decision });
    }
    for (const { path, run, reason, untilAge } of grants) {
      const question = asked.get(path);
      if (question?.report.run === run) question.grant = { reason, untilAgeMs: toMs(untilAge) };
    }
  };

  keepStreamTo(service, driver, "restart-manager", async (signal) => {
    unsent.clear();
    for (const run of outstanding.keys()) unsent.add(run);
    for (const path of driver.tree.nodes.keys()) unasked.add(path);
    const client = peer.client(RestartService);
    try {
      for await (const response of client.decide(bell.stream(take, signal), { signal })) onResponse(response);
    } finally {
      asked.clear();
    }
  });
}
