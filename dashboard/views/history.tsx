import { useMemo, useState } from "preact/hooks";
import type { HistoryPoint, ReadHistoryResponse } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { toDuration, toMs } from "../../lib/rpc/time.ts";
import { usePolled } from "../data/hooks.ts";
import type { Live } from "../data/live.ts";
import { formatBytes, formatCount, formatPercent, msOf } from "../model/format.ts";
import { Chart, type Look, type Series } from "./chart.tsx";
import { Card, FIRST_WINDOW_MS, Notice, WindowPicker } from "./parts.tsx";

const MEGABYTE = 2 ** 20;
/** Samples drift against the steps, so one empty step is no gap. */
const GAP_STEPS = 2.5;

interface Measure extends Look {
  readonly value: (point: HistoryPoint) => number;
  readonly peak?: (point: HistoryPoint) => number;
}

/** The colours read well on both themes. */
const MEASURES: readonly Measure[] = [
  {
    title: "CPU",
    colour: "#d07a3f",
    format: formatPercent,
    formatTick: (percent) => `${formatCount(percent)}%`,
    value: (point) => point.cpuPercent,
    peak: (point) => point.peakCpuPercent,
  },
  {
    title: "Memory",
    colour: "#4a90d9",
    format: (megabytes) => formatBytes(megabytes * MEGABYTE),
    formatTick: (megabytes) => (megabytes === 0 ? "0" : formatBytes(megabytes * MEGABYTE)),
    value: (point) => Number(point.memoryBytes) / MEGABYTE,
    peak: (point) => Number(point.peakMemoryBytes) / MEGABYTE,
  },
  {
    title: "Handles",
    colour: "#9a7bd8",
    format: formatCount,
    formatTick: formatCount,
    value: (point) => point.handles,
  },
  {
    title: "Heartbeats",
    colour: "#2fa388",
    format: (rate) => `${formatCount(rate < 10 ? rate : Math.round(rate))}/min`,
    formatTick: formatCount,
    value: (point) => point.heartbeatsPerMinute,
  },
];

function seriesOf({ points, step, endTime }: ReadHistoryResponse, windowMs: number): Series[] {
  const stepMs = toMs(step) ?? 0;
  const slots = points.flatMap((point, index): [number, HistoryPoint | null][] => {
    const atMs = msOf(point.time);
    const isAfterGap = index > 0 && atMs - msOf(points[index - 1]?.time) > GAP_STEPS * stepMs;
    return isAfterGap
      ? [
          [atMs - stepMs, null],
          [atMs, point],
        ]
      : [[atMs, point]];
  });
  const toWallMs = msOf(endTime);
  return MEASURES.map(({ value, peak }) => ({
    fromWallMs: toWallMs - windowMs,
    toWallMs,
    isCurrent: toWallMs - msOf(points.at(-1)?.time) <= GAP_STEPS * stepMs,
    times: slots.map(([atMs]) => atMs),
    values: slots.map(([, point]) => point && value(point)),
    peaks: slots.map(([, point]) => point && (peak ? peak(point) : null)),
  }));
}

export function History({ live, path }: { live: Live; path: string }) {
  const [windowMs, setWindowMs] = useState(FIRST_WINDOW_MS);
  const { value, problem } = usePolled(
    live.active,
    5000,
    async (options) => ({
      windowMs,
      history: await live.api.collector.readHistory({ path, window: toDuration(windowMs) }, options),
    }),
    [path, windowMs],
  );
  const series = useMemo(() => value && seriesOf(value.history, value.windowMs), [value]);
  return (
    <Card title="History" tools={<WindowPicker windowMs={windowMs} onPick={setWindowMs} />}>
      {problem && <Notice tone="warn">The history cannot be read: {problem}.</Notice>}
      <div class="charts">
        {MEASURES.map((measure, index) => (
          <Chart key={measure.title} look={measure} series={series?.[index]} />
        ))}
      </div>
    </Card>
  );
}
