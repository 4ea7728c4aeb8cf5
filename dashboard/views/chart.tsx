import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { formatDay, formatMinute, formatTime } from "../model/format.ts";
import type { Series, SeriesStyle } from "../model/series.ts";

const HEIGHT_PX = 124;
const AXIS = { ticks: { show: false }, gap: 6 };

function optionsOf(
  { colour, formatTick }: SeriesStyle,
  onPoint: (index: number | null) => void,
): uPlot.Options {
  const axis = {
    ...AXIS,
    stroke: (plot: uPlot) => getComputedStyle(plot.root).color,
    font: `11px ${getComputedStyle(document.body).fontFamily}`,
  };
  // A point with no neighbour has no line to show it.
  const alone: uPlot.Series.Points.Filter = ({ data: [, values = []] }) =>
    [...values.keys()].filter((at) => values[at] != null && values[at - 1] == null && values[at + 1] == null);
  return {
    width: 0,
    height: HEIGHT_PX,
    ms: 1,
    padding: [8, 14, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, sync: { key: "history" }, points: { size: 6 } },
    scales: {
      x: { auto: false },
      y: { range: (_, least, most) => [Math.min(least ?? 0, 0) * 1.15, Math.max(most ?? 0, 0) * 1.15 || 1] },
    },
    axes: [
      {
        ...axis,
        size: 22,
        space: 48,
        grid: { show: false },
        values: (_, ticks, __, ___, stepMs) => ticks.map(stepMs >= 86_400_000 ? formatDay : formatMinute),
      },
      {
        ...axis,
        size: 50,
        space: 26,
        grid: { stroke: "#8b857c2e", width: 1 },
        values: (_, ticks) => ticks.map(formatTick),
      },
    ],
    series: [
      {},
      {
        stroke: colour,
        fill: `${colour}26`,
        width: 1.5,
        points: { show: false, filter: alone, fill: colour },
      },
      { stroke: `${colour}66`, width: 1, points: { show: false } },
    ],
    hooks: { setCursor: [(plot) => onPoint(plot.cursor.idx ?? null)] },
  };
}

/** One measure over time. Its caption gives the present value, or the one under the pointer. */
export function Chart({ series, isStale }: { series: Series; isStale: boolean }) {
  const { look, summary } = series;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [pointed, setPointed] = useState<number | null>(null);

  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return undefined;
    const made = new uPlot(
      { ...optionsOf(look, setPointed), width: element.clientWidth },
      [[], [], []],
      element,
    );
    const sizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT_PX }));
    sizes.observe(element);
    // A canvas does not follow the theme by itself. The style sheet makes a change of colour a transition.
    const recolour = (): void => made.redraw(false, true);
    element.addEventListener("transitionend", recolour);
    plot.current = made;
    return () => {
      element.removeEventListener("transitionend", recolour);
      sizes.disconnect();
      made.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    const made = plot.current;
    if (!made) return;
    made.batch(() => {
      made.setData([series.times, series.values, series.peaks]);
      made.setScale("x", { min: series.fromWallMs, max: series.toWallMs });
    });
  }, [series]);

  const current = series.isCurrent && !isStale ? series.values.at(-1) : null;
  const value = pointed === null ? current : series.values[pointed];
  const pointedAtMs = pointed === null ? undefined : series.times[pointed];
  const latest = summary ? `latest ${summary}` : "now";
  return (
    <figure class="chart" aria-label={look.title}>
      <figcaption>
        <span class="muted">{look.title}</span>
        <span>
          <strong>{value == null ? "–" : look.format(value)}</strong>{" "}
          <small>
            {pointedAtMs === undefined
              ? latest
              : [formatTime(pointedAtMs, series.toWallMs), summary].filter(Boolean).join(", ")}
          </small>
        </span>
      </figcaption>
      <div ref={box} class="plot" />
    </figure>
  );
}
