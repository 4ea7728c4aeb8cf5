import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { FigureKind, type HeartbeatService } from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { toDuration, toMs } from "../../../lib/rpc/time.ts";
import type { History, Sample } from "./history.ts";
import { LONGEST_WINDOW_MS, TIERS } from "./series.ts";

/** Far more than a supervisor holds back. */
const MOST_HELD = 60;

export function historyHandlers(
  history: History,
): Pick<Handlers<typeof HeartbeatService>, "readHistory" | "recordUsage"> {
  return {
    readHistory({ path, window }) {
      const windowMs = toMs(window) ?? TIERS[0].keptMs;
      if (windowMs <= 0 || windowMs > LONGEST_WINDOW_MS) {
        const message = `window must be above zero and at most 14 days, not ${windowMs / 1000} s`;
        throw new RpcError(Status.INVALID_ARGUMENT, "BAD_WINDOW", message);
      }
      const nowMs = Date.now();
      const scope = path.replace(/^\/|\/$/g, "");
      const { stepMs, points } = history.points.read(scope, windowMs, nowMs);
      return {
        step: toDuration(stepMs),
        endTime: timestampFromMs(nowMs),
        points: points.map(({ wallMs, memoryBytes, peakMemoryBytes, ...rest }) => ({
          ...rest,
          time: timestampFromMs(wallMs),
          memoryBytes: BigInt(memoryBytes),
          peakMemoryBytes: BigInt(peakMemoryBytes),
        })),
        figures: history.figurePoints.read(scope, windowMs, nowMs).map(({ kind, name, points }) => ({
          kind: FigureKind[capitals(kind)],
          name,
          points: points.map(({ wallMs, mean, peak }) => ({ time: timestampFromMs(wallMs), mean, peak })),
        })),
      };
    },
    async *recordUsage(requests) {
      let latest: Sample[] = [];
      for await (const { samples, changesOnly, heldAges } of requests) {
        const nowMs = Date.now();
        const heldAtMs = heldAges.slice(0, MOST_HELD).map((age) => nowMs - Math.max(toMs(age) ?? 0, 0));
        history.repeat(heldAtMs);
        const sent = samples.map((sample) => ({ ...sample, memoryBytes: Number(sample.memoryBytes) }));
        const byPath = new Map(changesOnly ? sent.map((sample) => [sample.path, sample]) : []);
        latest = changesOnly ? latest.map((sample) => byPath.get(sample.path) ?? sample) : sent;
        history.record(latest, nowMs);
        yield { keepsSamples: true, mayHold: history.figures.size === 0 };
      }
    },
  };
}
