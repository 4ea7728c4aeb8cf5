// Reads what the last supervisor stored, and settles which config and which ports this one begins with.

import { loadConfig } from "../../../lib/config/load.ts";
import { attempt } from "../../../lib/errors.ts";
import { DEFAULT_BASE_PORT, type Endpoints, SERVICE_NAMES } from "../../../lib/instance/endpoints.ts";
import type { Mode } from "../../../lib/instance/launcher-protocol.ts";
import { ownConfigFile } from "../../../lib/instance/registry.ts";
import type { ConfigFiles, StateFolder } from "../../../lib/instance/state-folder.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";
import { AppliedConfig } from "../config/applied-config.ts";
import { afterShutdown, type Settings, withFile } from "../config/settings.ts";
import type { ShutdownRequest } from "../rpc/instance.ts";
import { RunRecords } from "../runs/record.ts";
import { ServiceSockets } from "../runs/sockets/service-sockets.ts";
import type { Driver } from "../state/driver.ts";
import { type Store, StoredValue } from "../state/store.ts";
import { type Chosen, chooseEndpoints } from "./ports.ts";

/** What the instance remembers of itself across supervisors. */
export interface History {
  readonly restarts: number;
  /** It is part of the other services' definition, so raising it restarts them. */
  readonly upgrades: number;
  readonly shutdown: ShutdownRequest | null;
  /** Set from the request for an upgrade until the next supervisor has begun. */
  readonly upgrading?: boolean;
  /** A digest of the tokens and addresses that the running children were given. */
  readonly reach?: string;
}

export interface Restored {
  readonly history: StoredValue<History>;
  readonly records: RunRecords;
  readonly applied: AppliedConfig;
  readonly endpoints: Endpoints;
  readonly serviceSockets: ServiceSockets;
  readonly portNotice: string | undefined;
  /**
   * Set if this supervisor starts with an empty tree. `stopped` holds the paths that were stopped by hand in the old
   * one.
   */
  readonly fresh: { readonly stopped: readonly string[] } | undefined;
}

function appliedConfigFor(mode: Mode, folder: StateFolder, store: Store, fresh: boolean): AppliedConfig {
  const stored = new StoredValue<Settings | null>(store, "settings", null);
  const last = stored.value;
  const fromFiles = (kept: Settings | null, { configFile: file, overlays }: ConfigFiles): AppliedConfig => {
    const loaded = loadConfig(file, overlays);
    return new AppliedConfig(stored, withFile(kept, { file, overlays }, loaded), loaded.config);
  };
  if (mode.kind === "up") return fromFiles(last && fresh ? afterShutdown(last, true) : last, mode);
  if (last) return new AppliedConfig(stored, last);
  if (mode.kind === "down")
    return new AppliedConfig(stored, { file: "/", written: {}, added: [], scales: [] });
  // The database was lost, and the file is all that there is to go by.
  return fromFiles(null, folder.readInstance() ?? { configFile: "" });
}

async function endpointsFor(
  mode: Mode,
  folder: StateFolder,
  applied: AppliedConfig,
  alive: readonly string[],
  { sockets }: ProcessHost,
): Promise<Chosen> {
  const endpoints = folder.readInstance();
  if (mode.kind !== "up") {
    if (!endpoints && mode.kind === "resume") throw new Error(`${folder.path} has no instance.json`);
    // A supervisor that only stops what is left listens nowhere.
    return { endpoints: endpoints ?? { bind: "127.0.0.1", basePort: DEFAULT_BASE_PORT }, ports: new Map() };
  }
  const { api } = applied.config;
  const last = endpoints && {
    endpoints,
    alive: SERVICE_NAMES.filter((name) => alive.includes(`system/${name}`)),
  };
  // The user's own instance stays up, and would otherwise keep the default ports from every project.
  const avoidsDefault = mode.configFile === attempt(ownConfigFile);
  const chosen = mode.apart
    ? { endpoints: mode.apart, ports: new Map() }
    : await chooseEndpoints({ ...api, fixed: mode.port ?? api.port, avoidsDefault, last, sockets });
  folder.writeInstance({ ...chosen.endpoints, configFile: mode.configFile, overlays: mode.overlays });
  return chosen;
}

export async function restore(
  mode: Mode,
  { folder, host, store, driver }: { folder: StateFolder; host: ProcessHost; store: Store; driver: Driver },
): Promise<Restored> {
  const history = new StoredValue<History>(store, "history", { restarts: 0, upgrades: 0, shutdown: null });
  const records = new RunRecords(store, host);
  const alive = [...records.earlier.values()]
    .filter(({ bootId, folderId }) => folderId === folder.id && bootId === host.bootId)
    .flatMap(({ run }) => records.withMain(run) ?? [])
    .filter(({ main }) => host.isAlive(main))
    .map(({ recipe }) => recipe.path);

  // After a shutdown or a reboot, `up` starts afresh. While children still run, it carries on from where they are.
  const isFresh =
    mode.kind === "up" &&
    (history.value.shutdown !== null || alive.every((path) => path.startsWith("system/")));
  const applied = appliedConfigFor(mode, folder, store, isFresh);
  const { endpoints, ports, notice: portNotice } = await endpointsFor(mode, folder, applied, alive, host);
  const serviceSockets = new ServiceSockets(ports, endpoints, folder.socket, host.sockets);
  const stopped = [...driver.tree.nodes.values()]
    .filter(({ held, parent }) => held?.by === "hand" && parent !== null)
    .map(({ spec }) => spec.path);
  if (isFresh) {
    driver.clear();
    history.set({ ...history.value, restarts: 0, shutdown: null });
  }
  return {
    history,
    records,
    applied,
    endpoints,
    serviceSockets,
    portNotice,
    fresh: isFresh ? { stopped } : undefined,
  };
}
