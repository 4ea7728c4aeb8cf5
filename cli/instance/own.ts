// The user's own instance, which supervises what is added where there is no config.
import { existsSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import { InstanceClient, targetIn } from "../../lib/client/instance.ts";
import { messageOf } from "../../lib/errors.ts";
import { environmentToDetach } from "../../lib/instance/init-system.ts";
import { makeFolder } from "../../lib/instance/make-folder.ts";
import { ownConfigFile } from "../../lib/instance/registry.ts";
import type { StateFolder } from "../../lib/instance/state-folder.ts";
import { startDetached } from "../commands/up/detached.ts";
import { CommandError } from "../exit.ts";
import { findConfigFiles } from "../load-config.ts";
import { inert } from "../output/terminal.ts";
import { claim } from "./claim.ts";
import { findInstance, isLocked } from "./find.ts";

/** For an instance that another command is starting, or that is shutting down. */
const WAIT = { totalMs: 60_000, pauseMs: 50, answerMs: 2000 } as const;

const CONFIG = [
  "# The config of your own instance, which commands reach wherever they find no other.",
  "# What you add with `heartwood add` is kept in .heartwood, and `heartwood export` prints it.",
  "# Other keys, such as `incidents`, can go here. `heartwood reload --own` applies them.",
  "children: {}",
  "",
].join("\n");

/** Throws if the folder cannot be this user's. Under sudo it may be another's, whose programs must not run as root. */
function makeOwnFolder(): void {
  const folder = dirname(ownConfigFile());
  try {
    let nearest = folder;
    while (!existsSync(nearest) && dirname(nearest) !== nearest) nearest = dirname(nearest);
    const { uid } = statSync(nearest);
    const isOthers = uid !== (process.geteuid?.() ?? uid) && (uid !== 0 || nearest === folder);
    if (isOthers) throw new Error(`${nearest} belongs to another user`);
    makeFolder(folder);
  } catch (error) {
    throw new CommandError(
      `your own instance cannot be kept in ${folder}: ${messageOf(error)}\nSet XDG_STATE_HOME to a folder of yours, or write a config with \`heartwood init\`.`,
    );
  }
}

function writeOwnConfig(): void {
  if (!existsSync(ownConfigFile())) writeFileSync(ownConfigFile(), CONFIG, { mode: 0o600 });
}

/** For `up`, which must run what was added even if the config has been removed. */
export function restoreOwnConfig(): void {
  makeOwnFolder();
  writeOwnConfig();
}

/** It reads the ports afresh, since an instance that is starting may choose others. */
async function takesChanges(folder: StateFolder): Promise<boolean> {
  const target = targetIn(folder, {});
  if (!target) return false;
  const client = new InstanceClient(target);
  try {
    const supervisor = client.peer("supervisor").client(SupervisorService);
    return !(await supervisor.getInstance({}, { deadlineMs: WAIT.answerMs })).shuttingDown;
  } catch {
    return false;
  } finally {
    client.close();
  }
}

/** Returns once it answers. Of several commands that call this at once, the one that gets the lock starts it. */
export async function ensureOwnInstance(): Promise<void> {
  const options = { own: true };
  const say = (text: string): void => console.error(inert(text));
  for (
    const startMs = performance.now();
    performance.now() - startMs < WAIT.totalMs;
    await sleep(WAIT.pauseMs)
  ) {
    const found = await findInstance(options);
    if (await isLocked(found.folder)) {
      if (await takesChanges(found.folder)) return;
      continue;
    }
    makeOwnFolder();
    const claimed = await claim(found);
    if (!claimed) continue;
    // Only the lock's holder writes it, so that no supervisor reads it half written.
    writeOwnConfig();
    say(
      claimed.folder.hasBeenUsed
        ? "Starting your own instance again, with the children that it had."
        : "Starting your own instance. To have it start at boot, run `heartwood startup --own`.",
    );
    const mode = { kind: "up", ...(await findConfigFiles(options)), port: null } as const;
    // This shell's options for Node.js, such as --inspect or --require, are meant for the program that is added.
    const env = { ...environmentToDetach(), NODE_OPTIONS: undefined };
    return startDetached(claimed, mode, undefined, { onNotice: say, env });
  }
  throw new CommandError(
    `your own instance, in ${dirname(ownConfigFile())}, is shutting down or does not answer, so nothing was added\n\`heartwood down --own --kill\` ends it.`,
  );
}
