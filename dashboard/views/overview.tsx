import { ChildState } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Live } from "../data/live.ts";
import { formatBytes, formatCount, formatMessage, formatPercent, msOf } from "../model/format.ts";
import { isRestart } from "../model/lanes.ts";
import { isProcess, needsAttention, statusOf } from "../model/tree.ts";
import { History } from "./history.tsx";
import { Badge, Card, Empty, Facts, PathLink } from "./parts.tsx";
import { Restarts } from "./timeline.tsx";

const MAX_TROUBLED = 8;

export function Overview({ live }: { live: Live }) {
  const processes = live.children.filter(isProcess);
  const running = processes.filter(({ state }) => state === ChildState.RUNNING);
  const troubled = live.children.filter(needsAttention);
  const hourAgoMs = Date.now() - 3_600_000;
  const restarts = live.events.filter((event) => isRestart(event) && msOf(event.time) >= hourAgoMs);
  return (
    <div class="page">
      <h1>Overview</h1>
      <Facts
        facts={{
          Running: `${formatCount(running.length)} of ${formatCount(processes.length)}`,
          "Restarts in the last hour": formatCount(restarts.length),
          CPU: formatPercent(processes.reduce((sum, child) => sum + child.cpuPercent, 0)),
          Memory: formatBytes(processes.reduce((sum, child) => sum + Number(child.memoryBytes), 0)),
        }}
      />
      <Card title="Needs attention">
        {troubled.length === 0 && <Empty>Nothing is failed, backing off or degraded.</Empty>}
        <ul class="list">
          {troubled.slice(0, MAX_TROUBLED).map((child) => (
            <li key={child.path}>
              <Badge {...statusOf(child)} />
              <p>
                <PathLink path={child.path} /> <span class="muted">{formatMessage(child.detail)}</span>
              </p>
            </li>
          ))}
        </ul>
        {troubled.length > MAX_TROUBLED && (
          <Empty>And {troubled.length - MAX_TROUBLED} more. Filter the tree by state to see them.</Empty>
        )}
      </Card>
      <History live={live} path="" />
      <Restarts events={live.events} maxLanes={8} />
    </div>
  );
}
