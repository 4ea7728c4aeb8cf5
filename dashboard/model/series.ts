// Turns a child's history into the lines of its charts.
import {
  type FigureHistory,
  FigureKind,
  type HistoryPoint,
  type ReadHistoryResponse,
} from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { toMs } from "../../lib/rpc/time.ts";
import { formatBytes, formatCount, formatPercent, msOf, plainText } from "./format.ts";

const MEGABYTE = 2 ** 20;
const MINUTE_MS = 60_000;
/** Samples drift against the steps, so one empty step is no gap. */
const GAP_STEPS = 2.5;
const EXACT = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 6 });
const SHORT = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });

export interface SeriesStyle {
  readonly title: string;
  /** Six hex digits that read well on both themes. */
  readonly colour: string;
  readonly format: (value: number) => string;
  readonly formatTick: (value: number) => string;
}

export interface Series {
  readonly key: string;
  readonly look: SeriesStyle;
  readonly fromWallMs: number;
  readonly toWallMs: number;
  /** Whether the last value still holds. */
  readonly isCurrent: boolean;
  /** What one point stands for, such as "5 min mean". Undefined if that is a single sample. */
  readonly summary: string | undefined;
  readonly times: number[];
  /** Null breaks the line. */
  readonly values: (number | null)[];
  readonly peaks: (number | null)[];
}

interface Sampled {
  readonly wallMs: number;
  readonly value: number;
  readonly peak?: number;
}

interface Measure extends SeriesStyle {
  readonly read: (point: HistoryPoint) => Omit<Sampled, "wallMs">;
  readonly summarises?: "peak";
}

const formatRate = (rate: number): string => `${formatCount(rate < 10 ? rate : Math.round(rate))}/min`;

const MEASURES: readonly Measure[] = [
  {
    title: "CPU",
    colour: "#d07a3f",
    format: formatPercent,
    formatTick: (percent) => `${formatCount(percent)}%`,
    read: (point) => ({ value: point.cpuPercent, peak: point.peakCpuPercent }),
  },
  {
    title: "Memory",
    colour: "#4a90d9",
    format: (megabytes) => formatBytes(megabytes * MEGABYTE),
    formatTick: (megabytes) => (megabytes === 0 ? "0" : formatBytes(megabytes * MEGABYTE)),
    read: (point) => ({
      value: Number(point.memoryBytes) / MEGABYTE,
      peak: Number(point.peakMemoryBytes) / MEGABYTE,
    }),
  },
  {
    title: "Handles",
    colour: "#9a7bd8",
    format: formatCount,
    formatTick: SHORT.format,
    read: (point) => ({ value: point.handles }),
    summarises: "peak",
  },
  {
    title: "Heartbeats",
    colour: "#2fa388",
    format: formatRate,
    formatTick: SHORT.format,
    read: (point) => ({ value: point.heartbeatsPerMinute }),
  },
];

const FIGURES: Partial<Record<FigureKind, Omit<SeriesStyle, "formatTick">>> = {
  [FigureKind.ACTIVE_TASKS]: { title: "Active tasks", colour: "#4a90d9", format: formatCount },
  [FigureKind.COMPLETED_TASKS]: { title: "Completed tasks", colour: "#2fa388", format: formatRate },
  [FigureKind.ERRORS]: { title: "Errors", colour: "#dd5a52", format: formatRate },
};

function styleOf({ kind, name }: FigureHistory): SeriesStyle {
  const custom = { title: plainText(name), colour: "#b5831c", format: EXACT.format };
  return { ...(FIGURES[kind] ?? custom), formatTick: SHORT.format };
}

/** The four charts of what it uses, and then one for each figure that its heartbeats report. */
export function seriesOf(
  { points, figures, step, endTime }: ReadHistoryResponse,
  windowMs: number,
): Series[] {
  const [stepMs, toWallMs] = [toMs(step) ?? 0, msOf(endTime)];
  const span = stepMs < 60 * MINUTE_MS ? `${stepMs / MINUTE_MS} min` : `${stepMs / (60 * MINUTE_MS)} h`;
  const lineOf = (
    key: string,
    look: SeriesStyle,
    samples: readonly Sampled[],
    summarises = "mean",
  ): Series => {
    const slots = samples.flatMap((sample, index): Partial<Sampled>[] => {
      const isAfterGap = sample.wallMs - (samples[index - 1] ?? sample).wallMs > GAP_STEPS * stepMs;
      return isAfterGap ? [{ wallMs: sample.wallMs - stepMs }, sample] : [sample];
    });
    return {
      key,
      look,
      fromWallMs: toWallMs - windowMs,
      toWallMs,
      isCurrent: toWallMs - (samples.at(-1)?.wallMs ?? 0) <= GAP_STEPS * stepMs,
      summary: stepMs < MINUTE_MS ? undefined : `${span} ${summarises}`,
      times: slots.map(({ wallMs = 0 }) => wallMs),
      values: slots.map(({ value = null }) => value),
      peaks: slots.map(({ peak = null }) => peak),
    };
  };
  const ofUsage = MEASURES.map((measure) => {
    const samples = points.map((point) => ({ wallMs: msOf(point.time), ...measure.read(point) }));
    return lineOf(measure.title, measure, samples, measure.summarises);
  });
  const ofFigures = figures.map((figure) => {
    const samples = figure.points.map(({ time, mean, peak }) => ({ wallMs: msOf(time), value: mean, peak }));
    return lineOf(`${figure.kind} ${figure.name}`, styleOf(figure), samples);
  });
  return [...ofUsage, ...ofFigures];
}
