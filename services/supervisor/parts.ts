import type { Installation } from "../../lib/instance/installation.ts";
import type { StateFolder } from "../../lib/instance/state-folder.ts";
import type { ProcessHost } from "../../lib/os/os.ts";
import type { Service } from "../../lib/service/service.ts";
import type { Catalog } from "./config/catalog.ts";
import type { Recipe } from "./config/recipes.ts";
import type { Jobs } from "./jobs/jobs.ts";
import type { Limiter } from "./limits/limiter.ts";
import type { Logs } from "./logs/logs.ts";
import type { Heartbeats } from "./peers/heartbeats.ts";
import type { Pools } from "./pools/pools.ts";
import type { Runner } from "./process/runner.ts";
import type { UsageMeter } from "./process/usage.ts";
import type { Driver } from "./state/driver.ts";
import type { Journal } from "./state/journal.ts";
import type { Store } from "./state/store.ts";

export const OWN_PATH = "system/supervisor";

export interface ShutdownRequest {
  /** Follows "because". */
  readonly what: string;
  /** Whether hand-stopped children stay stopped at the next `up`, as they must through a reboot. */
  readonly keepHolds: boolean;
  readonly exitCode: number;
}

/** The instance's own beginning and end, as the RPCs see them. */
export interface Lifetime {
  readonly started: boolean;
  readonly servicesReady: boolean;
  readonly shuttingDown: boolean;
  readonly restarts: number;
  readonly launcherPid: number;
  /** Returns the longest it can take. */
  shutdown(request: ShutdownRequest): number;
  kill(): void;
  upgrade(installation: Installation): void;
}

/** The supervisor's parts. Each function that takes them picks only those that it needs. */
export interface Parts {
  readonly folder: StateFolder;
  readonly host: ProcessHost;
  readonly store: Store;
  readonly journal: Journal;
  readonly driver: Driver;
  readonly catalog: Catalog;
  readonly logs: Logs;
  readonly service: Service;
  readonly runner: Runner;
  readonly usage: UsageMeter;
  readonly limiter: Limiter;
  readonly pools: Pools;
  readonly jobs: Jobs;
  readonly heartbeats: Heartbeats;
  readonly troubles: { untilTold(signal: AbortSignal): Promise<void> };
  readonly recipeOf: (path: string) => Recipe | undefined;
}
