import { ChildState } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Live } from "../data/live.ts";
import { formatBytes, formatCount, formatPercent, msOf } from "../model/format.ts";
import { isRestart } from "../model/lanes.ts";
import type { Params } from "../model/route.ts";
import { isProcess, subtreeOf } from "../model/tree.ts";
import { History } from "./history.tsx";
import { Restarts } from "./lanes.tsx";
import { Mutes } from "./on-call.tsx";
import { Facts } from "./parts.tsx";
import { AllProblems } from "./problems.tsx";
import { Spending } from "./spend.tsx";
import { windowMsOf } from "./window.tsx";

export function Overview({ live, params }: { live: Live; params: Params }) {
  const processes = subtreeOf(live.tree, "").filter(isProcess);
  const running = processes.filter(({ state }) => state === ChildState.RUNNING);
  const hourAgoMs = live.nowMs - 3_600_000;
  const restarts = live.events?.filter((event) => isRestart(event) && msOf(event.time) >= hourAgoMs);
  const windowMs = windowMsOf(params, "1h");
  return (
    <div class="page">
      <div class="lead">
        <h1>Overview</h1>
        <AllProblems live={live} />
        <Mutes live={live} />
      </div>
      {live.readAtMs !== undefined && (
        <Facts
          facts={{
            Running: `${formatCount(running.length)} of ${formatCount(processes.length)}`,
            "Restarts in the last hour": restarts && formatCount(restarts.length),
            CPU: formatPercent(processes.reduce((sum, child) => sum + child.cpuPercent, 0)),
            Memory: formatBytes(processes.reduce((sum, child) => sum + Number(child.memoryBytes), 0)),
          }}
        />
      )}
      <Spending live={live} path="" />
      <History live={live} path="" windowMs={windowMs} />
      <Restarts live={live} path="" windowMs={windowMs} firstLanes={8} />
    </div>
  );
}
