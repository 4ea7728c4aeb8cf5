// The detached launcher. Its channel leads to the `up -d` that started it, or to a supervisor that is running.
import { Socket } from "node:net";
import { joinInitSystem } from "../lib/instance/init-system.ts";
import {
  CHANNEL_FD,
  type FromSupervisor,
  JsonChannel,
  type LauncherArgs,
  LOCK_FD,
  QUEUE_FDS,
} from "../lib/instance/launcher-protocol.ts";
import { settleHeap } from "../lib/instance/settle.ts";
import { StateFolder } from "../lib/instance/state-folder.ts";
import { Launcher } from "./launcher.ts";

const args = JSON.parse(process.argv[2] ?? "") as LauncherArgs;
const socket = new Socket({ fd: CHANNEL_FD });
const command = "mode" in args ? new JsonChannel<never, FromSupervisor>(socket, () => {}) : undefined;
const launcher = new Launcher({
  folder: new StateFolder(args.stateDir),
  lockFd: LOCK_FD,
  queueFds: args.hasQueue ? QUEUE_FDS : [],
  detached: true,
  onMessage: (message) => void command?.send(message),
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => launcher.onSignal(signal));
const init = await joinInitSystem(console.error);
void settleHeap();

const outcome = await launcher.run(
  "mode" in args ? args.mode : { pid: args.supervisorPid, socket, gone: Promise.resolve("ended") },
);
await command?.send({ ...outcome, type: "finished" });
if (outcome.message) console.error(`${new Date().toISOString()} ${outcome.message}`);
// The unit has no main process, and would otherwise end as a success.
if (outcome.exitCode !== 0) init?.becomeMain();
process.exit(outcome.exitCode);
