import { HeartbeatService, type Watch as WireWatch } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import type { HeartbeatMessage } from "../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { childController } from "../../lib/async/wait.ts";
import { turnOnCompilers } from "../../lib/instance/compilers.ts";
import { RpcError, Status } from "../../lib/rpc/errors.ts";
import { duplex, type Implementation } from "../../lib/rpc/handlers.ts";
import { pageOf } from "../../lib/rpc/paging.ts";
import { toDuration, toMs } from "../../lib/rpc/time.ts";
import { countBy } from "../../lib/service/metrics.ts";
import type { Service } from "../../lib/service/service.ts";
import { ACCESS } from "./access.ts";
import { type Collector, PING, Prober } from "./collector.ts";
import type { PeerName, Watch } from "./core/judge.ts";
import type { Level } from "./core/verdicts.ts";
import { historyHandlers } from "./history/handlers.ts";
import type { History } from "./history/history.ts";
import type { Deadman } from "./sweep/deadman.ts";
import { sweepHandlers } from "./sweep/handlers.ts";
import type { Sweeper } from "./sweep/sweeper.ts";
import { LEVEL_CODES } from "./wire.ts";

interface Parts {
  readonly collector: Collector;
  readonly history: History;
  readonly sweeper: Sweeper;
  readonly deadman: Deadman;
}

interface Sender {
  readonly path: string;
  readonly run: number;
  readonly level: Level;
  readonly beatAtMs: number | null;
}

/** The watched runs, and the children that have none because they went silent. */
function sendersOf(collector: Collector, sweeper: Sweeper): Sender[] {
  const watched = collector.judge.list().map(({ watch, ...heard }) => ({ ...watch, ...heard }));
  const paths = new Set(watched.map(({ path }) => path));
  const silenced = sweeper.silenced.filter(({ path }) => !paths.has(path));
  return [...watched, ...silenced.map((member) => ({ ...member, beatAtMs: null }))];
}

function watchOf({ path, run, interval, firstTimeout, timeout, countsTasks }: WireWatch): Watch {
  return {
    path,
    run,
    intervalMs: toMs(interval) ?? 0,
    firstTimeoutMs: toMs(firstTimeout),
    timeoutMs: toMs(timeout),
    countsTasks,
  };
}

/** A stream from the supervisor or the gateway, which is probed for as long as it lasts. */
async function* probed<Request extends { probe: number }, Response>(
  collector: Collector,
  name: PeerName,
  stream: { requests: AsyncIterable<Request>; signal: AbortSignal },
  receive: (request: Request) => void,
  take: (probe: number) => Response | undefined,
): AsyncGenerator<Response> {
  const prober = new Prober(name, collector);
  const onRequest = (request: Request): void => {
    receive(request);
    prober.onAnswer(request.probe);
  };
  // After a partition the old stream can still look open, and would swallow verdicts or bring stale news.
  const newest = childController(stream.signal);
  collector.streams.get(name)?.abort();
  collector.streams.set(name, newest);
  collector.probers.add(prober);
  try {
    yield* duplex(stream.requests, newest.signal, onRequest, (signal) =>
      collector.changed.stream(() => take(prober.take()), signal),
    );
  } finally {
    collector.probers.delete(prober);
  }
}

export function heartbeatImplementation(
  service: Service,
  { collector, history, sweeper, deadman }: Parts,
): Implementation<typeof HeartbeatService> {
  const { metrics } = service;
  const beats = metrics.counter("heartwood_heartbeats_total", "Heartbeats received.", ["via"]);
  metrics.gauges(
    "heartwood_heartbeat_senders",
    "Children at each heartbeat level. `none` have not been heard from yet.",
    ["level"],
    () => countBy("level", Object.keys(LEVEL_CODES), sendersOf(collector, sweeper)),
  );
  metrics.gauges(
    "heartwood_heartbeat_age_seconds",
    "The time since the last heartbeat of each watched run that has sent one.",
    ["path"],
    () => {
      const nowMs = performance.now();
      return collector.judge
        .list()
        .flatMap(({ watch: { path }, beatAtMs }) =>
          beatAtMs === null ? [] : [[{ path }, Math.round(nowMs - beatAtMs) / 1000]],
        );
    },
  );
  const hear = (path: string, run: number, heartbeat: HeartbeatMessage | undefined): void => {
    turnOnCompilers();
    collector.beat(path, run, heartbeat);
    history.countBeat(path);
    if (collector.componentsByPath.get(path)?.run !== run) return;
    history.noteFigures(path, run, {
      activeTasks: heartbeat?.activeTasks ?? 0,
      completedTasks: Number(heartbeat?.completedTasks ?? 0),
      errors: Number(heartbeat?.errorCount ?? 0),
      custom: collector.maskedMetrics(heartbeat?.customMetrics ?? {}),
    });
  };
  return {
    service: HeartbeatService,
    access: ACCESS,
    handlers: {
      ...historyHandlers(history),
      ...sweepHandlers(sweeper, deadman),
      async *beat(requests, { caller }) {
        if (caller.scope !== "child") {
          throw new RpcError(
            Status.PERMISSION_DENIED,
            "WRONG_SCOPE",
            "a heartbeat needs the child's own token, from HEARTWOOD_TOKEN",
          );
        }
        for await (const { heartbeat } of requests) {
          hear(caller.path, caller.run, heartbeat);
          beats.inc({ via: "stream" });
          yield {};
        }
      },
      listHeartbeats(request) {
        const all = sendersOf(collector, sweeper).sort((a, b) => (a.path < b.path ? -1 : 1));
        const { items, nextPageToken } = pageOf(all, request);
        const senders = items.map(({ path, run, level, beatAtMs }) => {
          const age = beatAtMs === null ? undefined : toDuration(performance.now() - beatAtMs);
          return {
            path,
            run,
            level: LEVEL_CODES[level],
            age,
            last: collector.lastHeartbeatOf(path, run),
          };
        });
        return { senders, nextPageToken };
      },
      relay: (requests, { signal }) =>
        probed(
          collector,
          "gateway",
          { requests, signal },
          (request) => {
            for (const { path, run, heartbeat } of request.beats) hear(path, run, heartbeat ?? PING);
            beats.inc({ via: "gateway" }, request.beats.length);
          },
          (probe) => (probe > 0 ? { probe } : undefined),
        ),
      judge(requests, { signal }) {
        let listed = false;
        return probed(
          collector,
          "supervisor",
          { requests, signal },
          ({ watches, endedRuns, complete, hiddenValues, beats: notified }) => {
            if (complete || Object.keys(hiddenValues).length > 0) collector.hide(hiddenValues);
            listed ||= complete;
            collector.watch(watches.map(watchOf), endedRuns, complete);
            for (const { path, run, heartbeat } of notified) hear(path, run, heartbeat);
            beats.inc({ via: "notify" }, notified.length);
          },
          (probe) => {
            // Until the supervisor has said what it runs now, any verdict would be an old one.
            const current = listed ? collector.judge.takeVerdicts() : [];
            const verdicts = current.map(({ level, allowedMs, ...rest }) => ({
              ...rest,
              level: LEVEL_CODES[level],
              allowedSilence: toDuration(allowedMs),
            }));
            return probe > 0 || verdicts.length > 0
              ? { verdicts, probe, cutOff: collector.judge.isCutOff(performance.now()) }
              : undefined;
          },
        );
      },
    },
  };
}
