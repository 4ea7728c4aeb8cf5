import { ConfigError } from "../../lib/config/load.ts";
import { messageOf } from "../../lib/errors.ts";
import { LOCK_FD, type SupervisorOrders } from "../../lib/instance/launcher-link.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../../lib/os/load.ts";
import { signLock } from "../../lib/os/lock-signature.ts";
import { assemble } from "./lifetime/assemble.ts";
import { Instance } from "./lifetime/instance.ts";
import { Launcher } from "./lifetime/launcher.ts";

const orders = JSON.parse(process.argv[2] ?? "") as SupervisorOrders;
const folder = new StateFolder(orders.stateDir);
signLock(LOCK_FD);
const os = await loadOperatingSystem();
const host = os.openHost(folder.id);
const launcher = new Launcher(orders, host);
os.onSessionEnd((what) => launcher.onSignal(what));

try {
  await launcher.leave(
    await new Instance(await assemble(orders.mode, folder, host), launcher, orders.mode).run(),
  );
} catch (error) {
  await launcher.leave({
    type: "fatal",
    exitCode: error instanceof ConfigError ? 2 : 1,
    message: messageOf(error),
  });
}
process.exit(0);
