import { dirname } from "node:path/posix";
import { KEPT_ALIVE_VARIABLE } from "../../../lib/instance/init-system.ts";
import { argumentsFor, type Definition, type StartupPlan, stopSecondsOf } from "./plan.ts";
import { xml } from "./xml.ts";

const SYSTEM_PATH = ["/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"];

const string = (text: string): string => `<string>${xml(text)}</string>`;

/** `home` is that of the user whose agent it is. launchd expands no `~`. */
export function launchdJob(plan: StartupPlan, home: string): Definition {
  const { name, node, configFile, user } = plan;
  const system = plan.scope === "system";
  const path = [...new Set([dirname(node), ...SYSTEM_PATH])].join(":");
  const log = `${system ? "" : home}/Library/Logs/${name}.log`;
  const lines = [
    `<key>Label</key>${string(name)}`,
    ...(system ? [`<key>UserName</key>${string(user)}`] : []),
    "<key>ProgramArguments</key>",
    "<array>",
    ...[node, ...argumentsFor(plan, "up")].map((word) => `  ${string(word)}`),
    "</array>",
    "<key>EnvironmentVariables</key>",
    "<dict>",
    `  <key>PATH</key>${string(path)}`,
    "  <!-- If the launcher is killed, the children run on, and the one that launchd starts next adopts them. -->",
    `  <key>${KEPT_ALIVE_VARIABLE}</key>${string("1")}`,
    "</dict>",
    "<key>RunAtLoad</key><true/>",
    "<!-- It is started again after a failure, but not after `heartwood down`. -->",
    "<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>",
    `<key>ExitTimeOut</key><integer>${stopSecondsOf(plan)}</integer>`,
    "<!-- By default launchd throttles a job's CPU and I/O. -->",
    `<key>ProcessType</key>${string("Interactive")}`,
    `<key>StandardErrorPath</key>${string(log)}`,
  ];
  const file = `${system ? "/Library/LaunchDaemons" : "~/Library/LaunchAgents"}/${name}.plist`;
  const commands = system
    ? [
        `sudo chown root:wheel ${file}`,
        `sudo install -o ${user} -m 600 /dev/null ${log}`,
        `sudo launchctl bootstrap system ${file}`,
      ]
    : [`launchctl bootstrap gui/$(id -u) ${file}`];
  return {
    text: [
      '<?xml version="1.0" encoding="UTF-8"?>',
      '<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">',
      '<plist version="1.0">',
      "<dict>",
      ...lines.map((line) => `  ${line}`),
      "</dict>",
      "</plist>",
    ].join("\n"),
    steps: [
      `Save this as ${file}. Run \`heartwood down\` if it is up, and then:`,
      ...commands.map((command) => `  ${command}`),
      ...(system
        ? []
        : [
            "An agent runs while you are logged in. `heartwood startup --system` prints one that starts at boot.",
          ]),
      ...(/^\/(Volumes|Users\/[^/]+\/(Desktop|Documents|Downloads))\//.test(configFile)
        ? [
            `macOS may keep a background job out of this folder: move the project, or give ${node} Full Disk Access.`,
          ]
        : []),
    ],
    whereToSet: "under EnvironmentVariables in this file",
  };
}
