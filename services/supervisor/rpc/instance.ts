// The calls about the instance itself.

import { accessSync, constants } from "node:fs";
import { isAbsolute } from "node:path";
import type { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { byToken, termsOf } from "../../../lib/access/tokens.ts";
import { diagnose } from "../../../lib/instance/diagnosis.ts";
import {
  entryFile,
  type Installation,
  thisInstallation,
  VERSION,
} from "../../../lib/instance/installation.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { invalid } from "../../../lib/rpc/refusals.ts";
import { toDuration } from "../../../lib/rpc/time.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { SYSTEM_SERVICES } from "../config/recipes.ts";
import type { Secrets } from "../config/secrets.ts";
import type { Limiter } from "../limits/limiter.ts";
import type { Outcome } from "../operations/core/outcome.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Store } from "../state/store.ts";
import { outcomeOf } from "./wire.ts";

export interface ShutdownRequest {
  /** Follows "because". */
  readonly what: string;
  /** The name of the token that asked. */
  readonly token?: string;
  /** Whether hand-stopped children stay stopped at the next `up`, as they must through a reboot. */
  readonly keepHolds: boolean;
  readonly exitCode: number;
}

/** The instance's own beginning and end, as the RPCs see them. */
export interface Lifetime {
  readonly started: boolean;
  readonly servicesReady: boolean;
  readonly shuttingDown: boolean;
  readonly launcherPid: number;
  /** What went wrong as this supervisor started the tree. */
  untilStarted(): Promise<Outcome>;
  /** Returns the longest it can take. */
  shutdown(request: ShutdownRequest): number;
  kill(): void;
  upgrade(installation: Installation, token?: string): void;
}

interface InstanceApiDeps {
  readonly service: Service;
  readonly host: ProcessHost;
  readonly driver: TreeReader;
  readonly applied: AppliedConfig;
  readonly store: Store;
  readonly secrets: Secrets;
  readonly limiter: Limiter;
  readonly lifetime: Lifetime;
}

function checkedInstallation(folder: string, node: string): Installation {
  const current = thisInstallation();
  const installation = { folder: folder || current.folder, node: node || current.node };
  const files = [
    installation.node,
    ...(["launcher", "supervisor", ...SYSTEM_SERVICES] as const).map((entry) =>
      entryFile(installation, entry),
    ),
  ];
  for (const file of files) {
    try {
      if (!isAbsolute(file)) throw new Error();
      accessSync(file, file === installation.node ? constants.X_OK : constants.R_OK);
    } catch {
      throw invalid(
        "BAD_INSTALLATION",
        `${file} is not an absolute path to a usable file, so nothing was upgraded`,
      );
    }
  }
  return installation;
}

export function instanceHandlers(
  { applied, driver, host, lifetime, limiter, secrets, service, store }: InstanceApiDeps,
  requireOpen: () => void,
) {
  const { folder } = service;
  return {
    getInstance: () => ({
      version: VERSION,
      configFile: applied.settings.file,
      overlayFiles: [...(applied.settings.overlays ?? [])],
      stateDir: folder.path,
      basePort: service.endpoints.basePort,
      pid: process.pid,
      launcherPid: lifetime.launcherPid,
      started: lifetime.started,
      servicesReady: lifetime.servicesReady,
      shuttingDown: lifetime.shuttingDown,
      installDir: thisInstallation().folder,
      node: thisInstallation().node,
    }),
    exportConfig: async () => (await import("../config/export.ts")).exportConfig(applied.settings),
    waitStarted: async () => ({
      outcome: outcomeOf(driver.tree, await lifetime.untilStarted(), secrets.mask),
    }),
    diagnose: () =>
      diagnose(host.confiner.abilities(), folder.path, {
        storeProblem: store.problem,
        warnings: [...limiter.warnings],
      }),
    upgrade({ installDir, node }, { caller }) {
      requireOpen();
      lifetime.upgrade(checkedInstallation(installDir, node), termsOf(caller).name);
      return {};
    },
    shutdown({ kill, keepStopped }, { caller }) {
      const token = termsOf(caller).name;
      const timeoutMs = lifetime.shutdown({
        what: `\`down\` was asked for${byToken(token)}`,
        token,
        keepHolds: keepStopped,
        exitCode: 0,
      });
      if (kill) lifetime.kill();
      return { timeout: toDuration(timeoutMs) };
    },
  } satisfies Partial<Handlers<typeof SupervisorService>>;
}
