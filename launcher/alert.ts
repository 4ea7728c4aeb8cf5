// How the launcher tells the sinks of an outage. It needs the config's reader and every kind of sink, which are twice the
// size of the launcher, so the build bundles it apart.
import { loadConfig } from "../lib/config/load.ts";
import { DirectAlert } from "../lib/incidents/direct.ts";
import { GroupRunner } from "../lib/os/run-command.ts";

export { GroupRunner };

export function openAlert(
  commands: GroupRunner,
  configFile: string,
  overlays: Parameters<typeof loadConfig>[1],
  problem: string,
): DirectAlert {
  const { config } = loadConfig(configFile, overlays);
  const alert = new DirectAlert(
    "system/supervisor",
    () => config,
    commands.run,
    new AbortController().signal,
  );
  alert.open(`system/supervisor cannot start, so no child that fails is restarted: ${problem}`);
  return alert;
}
