import { dirname } from "node:path/posix";
import { argumentsFor, type Definition, type StartupPlan, stopSecondsOf } from "./plan.ts";
import { stepsForStopTime } from "./user-manager.ts";

const SYSTEM_PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/** One word of a setting that takes quotes, C's escapes and % specifiers. */
function word(text: string): string {
  const escaped = text.replaceAll("%", "%%");
  return /^[\w%+,./:=@-]+$/.test(text) ? escaped : `"${escaped.replace(/["\\]/g, "\\$&")}"`;
}

/** The colon keeps systemd from filling in what looks like a $VARIABLE, and a dash makes it ignore a failure. */
function commandLine(plan: StartupPlan, verb: "up" | "reload" | "down", ...flags: string[]): string {
  return [`${verb === "down" ? "-" : ""}:${plan.node}`, ...argumentsFor(plan, verb), ...flags]
    .map(word)
    .join(" ");
}

export function systemdUnit(plan: StartupPlan): Definition {
  const { name, node, configFile, overlays = [], stateDir, user } = plan;
  if (/["'\\]/.test(node))
    throw new Error(`systemd runs no program with a quote or backslash in its path: ${node}`);
  const system = plan.scope === "system";
  const path = [...new Set([dirname(node), ...SYSTEM_PATH])].join(":");
  const folders = [...new Set([configFile, ...overlays].map(dirname)), stateDir];
  const lines = [
    "[Unit]",
    `Description=Heartwood (${name})`,
    system && "Wants=network-online.target",
    system && "After=network-online.target",
    system && `RequiresMountsFor=${folders.map(word).join(" ")}`,
    "StartLimitIntervalSec=0",
    "",
    "[Service]",
    "# Heartwood's processes replace each other, so none is the main one, whose death would stop the children.",
    "Type=forking",
    "GuessMainPID=no",
    // Even for root: without it systemd sets no HOME, LOGNAME or SHELL.
    system && `User=${user}`,
    `Environment=${word(`PATH=${path}`)}`,
    `EnvironmentFile=-%E/heartwood/${name}.env`,
    "# It returns once the config is accepted, so a set-up step that hangs does not hold up the boot.",
    `ExecStart=${commandLine(plan, "up", "--detach", "--no-wait")}`,
    `ExecReload=${commandLine(plan, "reload")}`,
    "# It stops the tree in order. What outlasts that is killed.",
    `ExecStop=${commandLine(plan, "down", "--keep-stopped")}`,
    "KillMode=mixed",
    "TimeoutStartSec=120",
    `TimeoutStopSec=${stopSecondsOf(plan)}`,
    "# The launcher and the supervisor both feed it, so it runs out only when both are gone or hung.",
    "WatchdogSec=60",
    "NotifyAccess=all",
    "Restart=on-failure",
    "RestartSec=10",
    "# The children's limits are Heartwood's to keep, in cgroups below this one.",
    "Delegate=yes",
    "# Before version 251, systemd leaves no sign of that on the cgroup.",
    "Environment=HEARTWOOD_CGROUP=delegated",
    "OOMPolicy=continue",
    "TasksMax=infinity",
    "",
    "[Install]",
    `WantedBy=${system ? "multi-user.target" : "default.target"}`,
  ];
  const folder = system ? "/etc/systemd/system" : "~/.config/systemd/user";
  const systemctl = system ? "sudo systemctl" : "systemctl --user";
  return {
    text: lines.filter((line) => line !== false).join("\n"),
    steps: [
      `Save this as ${folder}/${name}.service. Run \`heartwood down\` if it is up, and then:`,
      `  ${systemctl} daemon-reload`,
      `  ${systemctl} enable --now ${name}`,
      ...(system
        ? []
        : [
            "  loginctl enable-linger   # to start at boot, and to outlast your login",
            ...stepsForStopTime(stopSecondsOf(plan)),
          ]),
    ],
    whereToSet: `as NAME=value lines in ${system ? "/etc" : "~/.config"}/heartwood/${name}.env`,
  };
}
