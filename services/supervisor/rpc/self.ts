// The calls that a child makes about itself.

import type { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Caller } from "../../../lib/access/tokens.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { denied } from "../../../lib/rpc/refusals.ts";
import { toDuration, toMs } from "../../../lib/rpc/time.ts";
import type { Asker, SelfRequests } from "../operations/self.ts";

/** A child is who its token says. The gateway, which is an admin, names the holder of a ping URL. */
function askerOf(caller: Caller, { path, run }: Asker): Asker {
  if (caller.scope !== "child") return { path, run };
  if ((path || caller.path) !== caller.path || (run || caller.run) !== caller.run)
    throw denied("NOT_ITSELF", "a child's token can ask only for its own run");
  return { path: caller.path, run: caller.run };
}

export function selfHandlers(
  requests: SelfRequests,
  requireOpen: () => void,
): Pick<Handlers<typeof SupervisorService>, "restSelf" | "restartSelf"> {
  return {
    restSelf(request, { caller }) {
      requests.rest(askerOf(caller, request), toMs(request.duration) ?? 0);
      return {};
    },
    async restartSelf(request, { caller, signal }) {
      requireOpen();
      return { delay: toDuration(await requests.restart(askerOf(caller, request), request.note, signal)) };
    },
  };
}
