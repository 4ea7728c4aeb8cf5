import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  Action,
  type DecideResponse,
  type ReportSchema,
  RestartService,
  type Decision as WireDecision,
} from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { toDuration, toMs } from "../../../lib/rpc/time.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import type { Driver } from "../state/driver.ts";
import { type Decision, isUp, type Report } from "../tree/model.ts";
import type { GrantedDecision, Step } from "../tree/step.ts";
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

export interface Decisions {
  /** Sends a failure to the restart-manager, again on every new stream until it is answered. */
  report(report: Report): void;
  /** Asks whether the child's new run may be restarted at once if it fails. */
  askInAdvance(path: string): void;
  granted: GrantedDecision;
  /** Forgets the children that the step has removed. */
  tidy(step: Step): void;
}

export function connectDecisions(service: Service, driver: Driver, applied: AppliedConfig): Decisions {
  const peer = service.peer("restart-manager");
  const outstanding = new Map<number, Question>();
  const unsent = new Set<number>();
  /** The children with a run that the open stream has yet to ask about. */
  const unasked = new Set<string>();
  const asked = new Map<string, Question & { grant?: Grant }>();
  const notifier = new Notifier();

  const withPolicy = (report: Report): Question => ({
    report,
    policy: (applied.child(report.path) ?? applied.config.root).restart,
  });

  const ask = (path: string): WireReport[] => {
    const node = driver.tree.nodes.get(path);
    if (!node || !isUp(node.phase) || node.spec.restart === "temporary" || !applied.recipe(path)) return [];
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
    // The answer to a question depends on the failures before it, so all reports are sent first.
    const questions = unsent.size === 0 ? takeSome(unasked).flatMap(ask) : [];
    if (reports.length + questions.length > 0) return { reports, questions };
    return unsent.size + unasked.size > 0 ? take() : undefined;
  };

  const onResponse = ({ decisions, grants }: DecideResponse): void => {
    for (const answer of decisions) {
      const { path, run } = answer;
      const decision = fromWire(answer);
      // If we restarted without a decision and reported that, a late decision is not the answer to the second report.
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
      for await (const response of client.decide(notifier.stream(take, signal), { signal }))
        onResponse(response);
    } finally {
      asked.clear();
    }
  });

  return {
    report(report) {
      const { path, run, undecided } = report;
      if (undecided) peer.recordUnanswered();
      outstanding.set(run, withPolicy(report));
      unsent.add(run);
      for (const oldest of outstanding.keys()) {
        if (outstanding.size <= MAX_OUTSTANDING) break;
        outstanding.delete(oldest);
        unsent.delete(oldest);
      }
      if (driver.tree.nodes.get(path)?.phase.kind === "deciding") notifier.notify();
      else notifier.notifySoon();
    },
    askInAdvance(path) {
      unasked.add(path);
      notifier.notifySoon();
    },
    granted(report) {
      const question = asked.get(report.path);
      return question?.grant && decisionFrom(question, question.grant, withPolicy(report));
    },
    tidy({ changed, tree }) {
      for (const path of changed) {
        if (tree.nodes.has(path)) continue;
        asked.delete(path);
        unasked.delete(path);
      }
    },
  };
}
