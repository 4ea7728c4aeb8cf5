import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  IncidentKind,
  type RecoverySchema,
  type ReportTroublesRequestSchema,
  ResolvedBy,
  RestartService,
  type TroubleSchema,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { capitals } from "../../lib/rpc/enums.ts";
import type { Service } from "../../lib/service/service.ts";
import { TROUBLE_KINDS, type TroubleKind, type Verdict } from "./core/health.ts";
import type { Health, Monitor } from "./monitor.ts";

type Request = MessageInitShape<typeof ReportTroublesRequestSchema>;

const REMOVED: Verdict = { is: "well", resolution: "the pool was removed, and keeps no task", by: "person" };

/** Turns each round's verdicts into what one stream has yet to hear. */
export class TroubleStream {
  readonly #told = new Map<string, Partial<Record<TroubleKind, Verdict>>>();
  #isComplete = false;

  next(round: ReadonlyMap<string, Pick<Health, "verdicts">>): Request | undefined {
    const troubles: MessageInitShape<typeof TroubleSchema>[] = [];
    const recoveries: MessageInitShape<typeof RecoverySchema>[] = [];
    let isDecided = true;
    for (const pool of new Set([...round.keys(), ...this.#told.keys()])) {
      const told = this.#told.get(pool) ?? {};
      for (const kind of TROUBLE_KINDS) {
        const [before, verdict] = [told[kind], round.get(pool)?.verdicts[kind] ?? REMOVED];
        const subject = { path: `pools/${pool}`, kind: IncidentKind[capitals(kind)] };
        if (verdict.is === "undecided") {
          isDecided = false;
          continue;
        }
        told[kind] = verdict;
        if (verdict.is === "well") {
          const resolvedBy = ResolvedBy[capitals(verdict.by)];
          if (before?.is !== "well")
            recoveries.push({ ...subject, resolution: verdict.resolution, resolvedBy });
        } else if (JSON.stringify(verdict) !== JSON.stringify(before)) {
          const known = new Set(
            before?.is === "wrong" ? before.causes.map(({ signature }) => signature) : [],
          );
          for (const cause of verdict.causes) {
            const { text, signature, lastLines = [] } = cause;
            if (known.has(signature) && cause !== verdict.causes.at(-1)) continue;
            troubles.push({
              ...subject,
              count: verdict.count,
              cause: text,
              signature,
              lastLines: [...lastLines],
            });
          }
        }
      }
      if (round.has(pool)) this.#told.set(pool, told);
      else this.#told.delete(pool);
    }
    // `complete` ends every incident that this stream has not told of, so it waits until nothing is undecided.
    const complete = isDecided && !this.#isComplete;
    this.#isComplete ||= complete;
    if (troubles.length + recoveries.length === 0 && !complete) return undefined;
    return { source: "pool-manager", troubles, recoveries, complete };
  }
}

/** Keeps the restart-manager told of the pools that are in trouble. */
export function reportTroubles(service: Service, monitor: Monitor): void {
  const client = service.peer("restart-manager").client(RestartService);
  service.keepOpen("troubles", async (signal) => {
    const stream = new TroubleStream();
    const requests = monitor.rounds.stream(() => monitor.latest && stream.next(monitor.latest), signal);
    for await (const _ of client.reportTroubles(requests, { signal }));
  });
}
