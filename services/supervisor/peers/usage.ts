import type { MessageInitShape } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import {
  HeartbeatService,
  type RecordUsageRequestSchema,
} from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import type { Service } from "../../../lib/service/service.ts";
import { cpuPercentBetween, type Reading, type UsageMeter } from "../runs/usage.ts";
import type { TreeReader } from "../state/driver.ts";
import { SUPERVISOR_PATH } from "../tree/scope.ts";
import { addFigures, canWait, changesBetween, type Figures, type Round } from "./core/usage-changes.ts";
import { keepStreamTo } from "./peer-stream.ts";

/** The history's finest step. */
const STEP_MS = 10_000;

/**
 * Sends the collector the meter's first measurement in each step. It measures nothing itself, so
 * history adds no wake-up to an idle supervisor. While nothing changes and nobody looks, it sends them in batches.
 * Returns what sends the batch at once, and waits until it is stored or the signal fires.
 */
export function sendUsage(
  service: Service,
  driver: TreeReader,
  usage: UsageMeter,
): (signal: AbortSignal) => Promise<unknown> {
  const stored = new Notifier();
  let isFlushing = false;
  let isBehind = false;
  let sent: ReadonlyMap<number, Reading> = new Map();
  let sentAtMs = 0;

  const take = (): Round | undefined => {
    const nowMs = Date.now();
    const sameStep = Math.floor(nowMs / STEP_MS) === Math.floor(sentAtMs / STEP_MS);
    if (usage.readings.size === 0 || sameStep || Math.abs(nowMs - sentAtMs) < STEP_MS / 2) return undefined;
    const round = new Map<string, Figures>();
    usage.readings.forEach((reading, run) => {
      const before = sent.get(run);
      // A reading's own figure covers only the time since anyone last asked for the status.
      const cpuPercent =
        before && before !== reading ? cpuPercentBetween(before, reading) : reading.cpuPercent;
      const figures = cpuPercent === reading.cpuPercent ? reading : { ...reading, cpuPercent };
      addFigures(round, reading.path ?? SUPERVISOR_PATH, figures);
    });
    [sent, sentAtMs] = [usage.readings, nowMs];
    return round;
  };

  keepStreamTo(service, driver, "heartbeat-collector", async (signal) => {
    // One request is out at a time, so a frozen collector is sent nothing more.
    let unconfirmed: Round | undefined;
    let kept: Round | undefined;
    let mayHold = false;
    const heldAtMs: number[] = [];
    async function* requests(): AsyncGenerator<MessageInitShape<typeof RecordUsageRequestSchema>> {
      for (await usage.sampled.wait(signal); !signal.aborted; await usage.sampled.wait(signal)) {
        const round = !unconfirmed && (take() ?? (isFlushing && isBehind && kept));
        if (!round) continue;
        const nowMs = driver.clock.nowMs();
        const changes = kept && changesBetween(kept, round);
        const isUrgent = isFlushing || usage.isWatched;
        if (kept && changes && mayHold && !isUrgent && canWait(kept, changes, heldAtMs.length)) {
          heldAtMs.push(nowMs);
          isBehind = true;
          continue;
        }
        unconfirmed = round;
        const heldAges = heldAtMs.splice(0).map((atMs) => durationFromMs(Math.round(nowMs - atMs)));
        const samples = [...(changes ?? round)].map(([path, { cpuPercent, memoryBytes, handles }]) => ({
          path,
          cpuPercent,
          memoryBytes: BigInt(memoryBytes),
          handles,
        }));
        yield { samples, changesOnly: changes !== undefined, heldAges };
      }
    }
    const collector = service.peer("heartbeat-collector").client(HeartbeatService);
    for await (const response of collector.recordUsage(requests(), { signal })) {
      [kept, unconfirmed] = [response.keepsSamples ? unconfirmed : undefined, undefined];
      mayHold = response.mayHold;
      isBehind = false;
      stored.notify();
    }
  });

  return (signal) => {
    isFlushing = true;
    if (isBehind) usage.sampled.notify();
    return stored.until(() => !isBehind, signal);
  };
}
