// The detached launcher. Its link leads to the `up -d` that started it, or to the supervisor that did.
import { Socket } from "node:net";
import {
  type FromSupervisor,
  type LauncherOrders,
  LINK_FD,
  Link,
  LOCK_FD,
} from "../../lib/instance/launcher-link.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import { Launcher } from "./launcher.ts";

const orders = JSON.parse(process.argv[2] ?? "") as LauncherOrders;
const socket = new Socket({ fd: LINK_FD });
const command = "mode" in orders ? new Link<never, FromSupervisor>(socket, () => {}) : undefined;
const launcher = new Launcher({
  folder: new StateFolder(orders.stateDir),
  lockFd: LOCK_FD,
  detached: true,
  onMessage: (message) => void command?.send(message),
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => launcher.onSignal(signal));

const outcome = await launcher.run(
  "mode" in orders ? orders.mode : { pid: orders.supervisorPid, socket, gone: Promise.resolve("ended") },
);
await command?.send({ ...outcome, type: "finished" });
if (outcome.message) console.error(`${new Date().toISOString()} ${outcome.message}`);
process.exit(outcome.exitCode);
