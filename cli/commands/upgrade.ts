import type { Command } from "commander";
import {
  type GetInstanceResponse,
  UpgradeResponseSchema,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import { thisInstallation } from "../../lib/instance/installation.ts";
import { isNoAnswer } from "../../lib/rpc/errors.ts";
import { type Connection, withConnection } from "../connection.ts";
import { CommandError } from "../exit.ts";
import { claim } from "../instance/claim.ts";
import { endLauncher } from "../instance/take-over.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { print, printJson } from "../output/terminal.ts";
import { follow, type Supervisor, supervisorOf } from "../supervisor.ts";
import { startDetached } from "./up/detached.ts";

const POLL_MS = 50;
const SERVICE_ATTEMPTS = 3;

/** Returns the instance once a new supervisor has all the services running. Throws if one of them keeps failing. */
async function untilTakenOver(supervisor: Supervisor, oldPid: number): Promise<GetInstanceResponse> {
  const firstSeen = new Map<string, number>();
  for (; ; await sleep(POLL_MS)) {
    const instance = await supervisor.getInstance({});
    const { pid, servicesReady, version } = instance;
    if (pid === oldPid) continue;
    if (servicesReady) return instance;
    for (const { path, restarts } of (await supervisor.listChildren({ path: "system" })).children) {
      firstSeen.set(path, firstSeen.get(path) ?? restarts);
      if (restarts - (firstSeen.get(path) ?? 0) < SERVICE_ATTEMPTS) continue;
      const latest = await supervisor.explainChild({ path });
      const ended = [latest.lastRun, ...latest.earlierRuns].find((run) => run?.endTime);
      const said = (ended?.lastLines ?? []).map((line) => `\n  ${line}`).join("");
      throw new CommandError(
        `the children run on, but ${path} does not start in version ${version}: it ${ended?.endReason}${said}`,
      );
    }
  }
}

/** When no supervisor can start, as after its installation was removed, this installation starts one. */
async function replaceLauncher(connection: Connection, error: unknown): Promise<Supervisor> {
  const { local } = connection;
  // One that is only frozen is replaced by its own launcher within this second wait.
  const late = local && isNoAnswer(error) && (await supervisorOf(connection).catch(() => undefined));
  if (late) return late;
  const claimed = local && isNoAnswer(error) && (await endLauncher(local.folder)) && (await claim(local));
  if (!claimed) throw error;
  await startDetached(claimed, {
    kind: "resume",
    because: "the last one did not answer when `upgrade` was asked for",
  });
  return supervisorOf(connection);
}

export function upgradeCommand(program: Command): void {
  const command = program
    .command("upgrade")
    .description("move to the installed version while the children run on");
  withClientOptions(command).action((options: ClientOptions) =>
    withConnection(options, async (connection) => {
      const supervisor = await supervisorOf(connection).catch((error) => replaceLauncher(connection, error));
      const before = await supervisor.getInstance({});
      // Our own paths mean nothing on another machine, where the instance loads its installation afresh.
      const { folder, node } = connection.local ? thisInstallation() : { folder: "", node: "" };
      const response = await supervisor.upgrade({ installDir: folder, node });
      let after = before;
      let summary = "";
      await follow(connection, async (next) => {
        after = await untilTakenOver(next, before.pid);
        ({ summary } = await next.explainChild({ path: "system/supervisor" }));
      });
      if (summary === "") throw new CommandError("Heartwood shut down during the upgrade");
      const { version } = after;
      // The launcher goes back to the old installation if the new one cannot start.
      if (connection.local && (after.installDir !== folder || after.node !== node))
        throw new CommandError(`version ${version} is running again: ${summary}`);
      if (options.json) printJson(UpgradeResponseSchema, response);
      else print(`Heartwood ${version} has taken over from ${before.version}.`);
    }),
  );
}
