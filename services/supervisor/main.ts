import { messageOf } from "../../lib/errors.ts";
import { FolderRestorer } from "../../lib/instance/folder-restorer.ts";
import { joinInitSystem } from "../../lib/instance/init-system.ts";
import { CHANNEL_FD, LOCK_FD, QUEUE_FDS, type SupervisorArgs } from "../../lib/instance/launcher-protocol.ts";
import { makeRuntimeFolder } from "../../lib/instance/runtime-folder.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../../lib/os/load.ts";
import { signLock } from "../../lib/os/lock-signature.ts";
import { Launcher } from "./lifetime/launcher.ts";
import { CommandRunner } from "./runs/commands.ts";
import { Families } from "./runs/family.ts";
import { LoginEnvironment, usesLoginShell } from "./runs/login-env.ts";

const args = JSON.parse(process.argv[2] ?? "") as SupervisorArgs;
signLock(LOCK_FD);
const os = await loadOperatingSystem();
const folder = new StateFolder(args.stateDir, os);
const restorer = new FolderRestorer(folder, LOCK_FD);
const host = os.openHost(folder.id, { pid: args.launcherPid, channelFd: CHANNEL_FD });
const queue = os.descriptorQueue?.(args.hasQueue ? QUEUE_FDS : undefined);
const launcher = new Launcher(args, host, restorer, queue?.ends ?? []);
os.onSessionEnd((what) => launcher.onSignal(what));
if (args.detached) await joinInitSystem(console.error);

// A login shell often takes longer than all the rest of a start, so it runs while the other code is loaded.
const families = new Families(host);
const commands = new CommandRunner(host, families);
const login = new LoginEnvironment(host, commands);
if (args.mode.kind === "up" && usesLoginShell(args.mode)) void login.read();
const { assemble } = await import("./lifetime/assemble.ts");
const { ConfigError } = await import("../../lib/config/load.ts");

try {
  host.checkAccess?.();
  if (os.lacksFifos(folder.path)) makeRuntimeFolder(folder.id);
  const surroundings = { folder, os, host, restorer, launcher, queue, families, commands, login };
  const instance = await assemble(args.mode, surroundings);
  await launcher.leave(await instance.run());
} catch (error) {
  await login.abandon();
  await launcher.leave({
    type: "fatal",
    exitCode: error instanceof ConfigError ? 2 : 1,
    message: messageOf(error),
  });
}
process.exit(0);
