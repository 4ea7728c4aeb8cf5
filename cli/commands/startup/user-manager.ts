// A user's units end when their manager, user@UID.service, does. Ubuntu gives that 5 s at a reboot, and systemd 2 minutes.
import { spawnSync } from "node:child_process";
import { parseDuration } from "../../../lib/config/units.ts";

/** What `systemctl show` prints, such as "1min 30s". Undefined if it is anything else. */
function secondsOf(span: string): number | undefined {
  if (span === "infinity") return Number.POSITIVE_INFINITY;
  const partsMs = span.split(" ").map((part) => parseDuration(part.replace("min", "m")) ?? Number.NaN);
  return partsMs.reduce((sum, ms) => sum + ms) / 1000 || undefined;
}

/** What to change so that a user unit gets this long to stop at a reboot. Empty if it does already. */
export function stepsForStopTime(seconds: number): string[] {
  const unit = `user@${process.getuid?.()}.service`;
  const args = ["show", "--property=TimeoutStopUSec", "--value", unit];
  const { stdout } = spawnSync("systemctl", args, { encoding: "utf8", timeout: 5000 });
  const allowed = secondsOf(stdout?.trim() ?? "");
  if (allowed !== undefined && allowed >= seconds) return [];
  const folder = `/etc/systemd/system/${unit}.d`;
  const when =
    allowed === undefined
      ? "may kill your units after as little as 5 s"
      : `kills your units after ${allowed} s`;
  return [
    `At a reboot systemd ${when}, and this one may need ${seconds} s. To allow that:`,
    `  sudo mkdir -p ${folder}`,
    // Drop-ins apply in the order of their names, and Ubuntu's is timeout.conf.
    `  printf '[Service]\\nTimeoutStopSec=${seconds}\\n' | sudo tee ${folder}/zz-heartwood.conf`,
    "  sudo systemctl daemon-reload",
  ];
}
