import type { RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { formatDuration } from "../../lib/config/units.ts";
import { toMs } from "../../lib/rpc/time.ts";
import type { Descriptions } from "../../lib/service/audit.ts";
import { checkedPath } from "./incidents/on-call-handlers.ts";

/** What the journal says of each change by someone on call. */
export const CHANGES: Descriptions<typeof RestartService> = {
  acknowledgeIncidents: ({ path }, { incidents = [] }) => ({
    path: checkedPath(path),
    text: `had ${incidents.length === 1 ? "an incident" : `${incidents.length} incidents`} acknowledged`,
  }),
  createMute: ({ path, duration }) => ({
    path: checkedPath(path),
    text: `was muted for ${formatDuration(toMs(duration) ?? 0)}`,
  }),
  deleteMute: ({ path }) => ({ path: checkedPath(path), text: "was unmuted" }),
};
