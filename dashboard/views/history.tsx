import { useMemo } from "preact/hooks";
import { toDuration } from "../../lib/rpc/time.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { seriesOf } from "../model/series.ts";
import { Chart } from "./chart.tsx";
import { Card, Empty, Freshness } from "./parts.tsx";
import { WindowPicker } from "./window.tsx";

export function History({ live, path, windowMs }: { live: Live; path: string; windowMs: number }) {
  const found = usePolled(live, {
    key: `history ${path} ${windowMs}`,
    everyMs: 5000,
    load: ({ collector }, options) => collector.readHistory({ path, window: toDuration(windowMs) }, options),
  });
  const all = useMemo(() => (found.value ? seriesOf(found.value, windowMs) : []), [found.value]);
  const sampled = all.filter(({ times }) => times.length > 0);
  return (
    <Card title="History" tools={<WindowPicker windowMs={windowMs} />}>
      <Freshness live={live} of={found} what="the history" />
      {found.value && sampled.length === 0 && (
        <Empty>No sample was taken in this time. One is taken every 10 seconds.</Empty>
      )}
      <div class="charts">
        {sampled.map((series) => (
          <Chart key={series.key} series={series} isStale={found.staleFromMs !== undefined} />
        ))}
      </div>
    </Card>
  );
}
