// Finds this user's instances, and what each of them has in it.
import { existsSync, realpathSync } from "node:fs";
import {
  type Child,
  ChildState,
  Role,
  SupervisorService,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { InstanceClient, targetIn } from "../../../lib/client/instance.ts";
import { allPages } from "../../../lib/client/paging.ts";
import { attempt, messageOf } from "../../../lib/errors.ts";
import { gatewayUrl } from "../../../lib/instance/endpoints.ts";
import { ownConfigFile, pruneRegistry, readRegistry } from "../../../lib/instance/registry.ts";
import { StateFolder } from "../../../lib/instance/state-folder.ts";
import { isLocked } from "../../instance/find.ts";
import { findStateDir } from "../../locate.ts";

const ANSWER_MS = 5000;
const LISTED_ROLES = [Role.PROGRAM, Role.SETUP_STEP, Role.ON_DEMAND, Role.POOL, Role.JOB];

export type ListedChild = Pick<Child, "path" | "state"> & Partial<Pick<Child, "pid" | "detail" | "severity">>;

export interface Listed {
  readonly configFile: string;
  readonly overlayFiles: readonly string[];
  readonly stateDir: string;
  /** Whether it is the user's own instance. */
  readonly own: boolean;
  /** `killed` has ended without shutting down. `unknown` does not answer, or cannot be read. */
  readonly state: "running" | "stopped" | "killed" | "unknown";
  /** The dashboard's, while it runs. */
  readonly url: string;
  /** How many `check` would list. */
  readonly problems: number;
  readonly detail: string;
  readonly children: readonly ListedChild[];
}

type Finding = Pick<Listed, "state"> & Partial<Listed>;

async function askRunning(folder: StateFolder): Promise<Finding> {
  const target = targetIn(folder, {});
  if (!target) return { state: "unknown", detail: "it is starting" };
  const client = new InstanceClient(target);
  try {
    const supervisor = client.peer("supervisor").client(SupervisorService);
    const pages = await allPages((pageToken) =>
      supervisor.listChildren({ pageToken, withProblems: true, noMeasure: true }, { deadlineMs: ANSWER_MS }),
    );
    return {
      state: "running",
      url: gatewayUrl(client.endpoints),
      problems: pages[0].problems.length,
      children: pages.flatMap((page) => page.children).filter(({ role }) => LISTED_ROLES.includes(role)),
    };
  } finally {
    client.close();
  }
}

async function readStopped(folder: StateFolder): Promise<Finding> {
  const { StoredInstance } = await import("../../instance/stored.ts");
  const stored = await StoredInstance.open(folder, "read");
  if (!stored) return { state: "stopped" };
  const { hasShutDown, paths, ending } = stored.summary;
  // Nobody has watched the children of one that was killed.
  const state = hasShutDown ? ChildState.STOPPED : ChildState.UNSPECIFIED;
  return {
    state: hasShutDown ? "stopped" : "killed",
    detail: ending,
    children: paths.map((path) => ({ path, state })),
  };
}

async function describe(stateDir: string, registeredFile: string): Promise<Listed> {
  const folder = new StateFolder(stateDir);
  const { configFile = registeredFile, overlays = [] } = attempt(() => folder.readInstance()) ?? {};
  const finding = await isLocked(folder)
    .then((isRunning) => (isRunning ? askRunning(folder) : readStopped(folder)))
    .catch((error): Finding => ({ state: "unknown", detail: messageOf(error) }));
  const own = configFile === attempt(ownConfigFile);
  return {
    configFile,
    overlayFiles: overlays,
    stateDir,
    own,
    url: "",
    problems: 0,
    detail: "",
    children: [],
    ...finding,
  };
}

/** The user's own instance comes first. It and the one here are found even if they could not enter the registry. */
export async function surveyInstances(): Promise<Listed[]> {
  pruneRegistry();
  const near = await Promise.all([{ own: true }, {}].map((options) => findStateDir(options).catch(() => "")));
  const known = [
    ...near
      .filter((stateDir) => stateDir && new StateFolder(stateDir).hasBeenUsed)
      .map((stateDir) => ({ stateDir, configFile: "" })),
    ...readRegistry().map(({ stateDir, realStateDir, configFile }) => ({
      stateDir: existsSync(stateDir) ? stateDir : realStateDir,
      configFile,
    })),
  ];
  const byRealPath = new Map(known.map((each) => [attempt(() => realpathSync.native(each.stateDir)), each]));
  byRealPath.delete(undefined);
  const all = await Promise.all(
    [...byRealPath.values()].map(({ stateDir, configFile }) => describe(stateDir, configFile)),
  );
  return all.sort((a, b) => Number(b.own) - Number(a.own) || a.configFile.localeCompare(b.configFile));
}
