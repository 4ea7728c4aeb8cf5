import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  HeartbeatService,
  type RecordUsageRequestSchema,
} from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import type { Service } from "../../../lib/service/service.ts";
import { cpuPercentBetween, type Reading, type UsageMeter } from "../runs/usage.ts";
import type { TreeReader } from "../state/driver.ts";
import { SUPERVISOR_PATH } from "../tree/scope.ts";
import { keepStreamTo } from "./peer-stream.ts";

/** The history's finest step. */
const STEP_MS = 10_000;

/**
 * Sends the collector the meter's first measurement in each step. It measures nothing itself, so
 * history adds no wake-up to an idle supervisor.
 */
export function sendUsage(service: Service, driver: TreeReader, usage: UsageMeter): void {
  let sent: ReadonlyMap<number, Reading> = new Map();
  let sentAtMs = 0;

  const take = (): MessageInitShape<typeof RecordUsageRequestSchema> | undefined => {
    const nowMs = Date.now();
    const sameStep = Math.floor(nowMs / STEP_MS) === Math.floor(sentAtMs / STEP_MS);
    if (usage.readings.size === 0 || sameStep || Math.abs(nowMs - sentAtMs) < STEP_MS / 2) return undefined;
    const samples = [...usage.readings].map(([run, reading]) => {
      const before = sent.get(run);
      return {
        path: reading.path ?? SUPERVISOR_PATH,
        // A reading's own figure covers only the time since anyone last asked for the status.
        cpuPercent: before && before !== reading ? cpuPercentBetween(before, reading) : reading.cpuPercent,
        memoryBytes: BigInt(reading.memoryBytes),
        handles: reading.handles,
      };
    });
    [sent, sentAtMs] = [usage.readings, nowMs];
    return { samples };
  };

  keepStreamTo(service, driver, "heartbeat-collector", async (signal) => {
    // One request is out at a time, so a frozen collector is sent nothing more.
    let confirmed = true;
    async function* requests(): AsyncGenerator<MessageInitShape<typeof RecordUsageRequestSchema>> {
      for (await usage.sampled.wait(signal); !signal.aborted; await usage.sampled.wait(signal)) {
        const request = confirmed && take();
        if (!request) continue;
        confirmed = false;
        yield request;
      }
    }
    const collector = service.peer("heartbeat-collector").client(HeartbeatService);
    for await (const _ of collector.recordUsage(requests(), { signal })) confirmed = true;
  });
}
