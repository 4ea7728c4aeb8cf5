// What the supervisor and the restart-manager can answer from a state folder while nothing runs. Each has a module in
// the installation whose `open(stateDir)` gives this, and a command loads that into its own process.
import type { RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import type { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { Handlers } from "../rpc/handlers.ts";

export interface StoredSupervisor {
  /** Whole sentences on when and how the instance ended. */
  readonly ending: string;
  readonly hasShutDown: boolean;
  /** The children, pools and jobs that the next `up` would have, if the config has not changed. */
  readonly paths: readonly string[];
  readonly handlers: Pick<Handlers<typeof SupervisorService>, "explainChild" | "readLogs" | "watchEvents">;
  /** Throws NO_SUCH_CHILD unless something was at the path. */
  checkPath(path: string): void;
}

export interface StoredRestartManager {
  readonly handlers: Pick<Handlers<typeof RestartService>, "listIncidents" | "listMutes">;
}
