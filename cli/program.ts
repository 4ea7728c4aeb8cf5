import { Command } from "commander";
import { VERSION } from "../lib/instance/installation.ts";
import { HELP, nameOf } from "./help/help.ts";
import { hasColour } from "./output/terminal.ts";

type Load = () => Promise<(program: Command) => void>;

/** The groups of the help, and in each the commands that a file defines. */
const GROUPS: Readonly<Record<string, Readonly<Record<string, Load>>>> = {
  "Start here:": {
    init: async () => (await import("./commands/init.ts")).initCommand,
    up: async () => (await import("./commands/up/up.ts")).upCommand,
    status: async () => (await import("./commands/status/status.ts")).statusCommand,
    logs: async () => (await import("./commands/logs.ts")).logsCommand,
    down: async () => (await import("./commands/down.ts")).downCommand,
  },
  "Change what runs:": {
    "start stop restart": async () => (await import("./commands/control.ts")).controlCommands,
    reload: async () => (await import("./commands/reload.ts")).reloadCommand,
    add: async () => (await import("./commands/add.ts")).addCommand,
    remove: async () => (await import("./commands/remove.ts")).removeCommand,
    scale: async () => (await import("./commands/scale.ts")).scaleCommand,
  },
  "Find out what is wrong:": {
    ls: async () => (await import("./commands/ls/ls.ts")).lsCommand,
    check: async () => (await import("./commands/check.ts")).checkCommand,
    why: async () => (await import("./commands/why.ts")).whyCommand,
    spend: async () => (await import("./commands/spend.ts")).spendCommand,
    events: async () => (await import("./commands/events.ts")).eventsCommand,
    incidents: async () => (await import("./commands/incidents.ts")).incidentsCommand,
    sweep: async () => (await import("./commands/sweep.ts")).sweepCommand,
    dashboard: async () => (await import("./commands/dashboard.ts")).dashboardCommand,
    doctor: async () => (await import("./commands/doctor/doctor.ts")).doctorCommand,
  },
  "Be on call:": {
    sinks: async () => (await import("./commands/sinks.ts")).sinksCommand,
    "ack mute unmute": async () => (await import("./commands/on-call.ts")).onCallCommands,
    mcp: async () => (await import("./commands/mcp.ts")).mcpCommand,
  },
  "Talk to a child:": {
    signal: async () => (await import("./commands/signal.ts")).signalCommand,
    send: async () => (await import("./commands/send.ts")).sendCommand,
    attach: async () => (await import("./commands/attach.ts")).attachCommand,
    screen: async () => (await import("./commands/terminal/screen.ts")).screenCommand,
    keys: async () => (await import("./commands/terminal/keys.ts")).keysCommand,
  },
  "Tasks and jobs:": {
    task: async () => (await import("./commands/task/task.ts")).taskCommand,
    pools: async () => (await import("./commands/pools.ts")).poolsCommand,
    "jobs job": async () => (await import("./commands/jobs.ts")).jobCommands,
  },
  "Set up and deploy:": {
    import: async () => (await import("./commands/import.ts")).importCommand,
    export: async () => (await import("./commands/export.ts")).exportCommand,
    validate: async () => (await import("./commands/validate.ts")).validateCommand,
    completion: async () => {
      const { completionCommand } = await import("./commands/completion.ts");
      return (program) => completionCommand(program, createProgram);
    },
    backup: async () => (await import("./commands/backup.ts")).backupCommand,
    startup: async () => (await import("./commands/startup/startup.ts")).startupCommand,
    upgrade: async () => (await import("./commands/upgrade.ts")).upgradeCommand,
    "token tokens rotate-secret": async () => (await import("./commands/token.ts")).tokenCommands,
    service: async () => (await import("./commands/service/service.ts")).serviceCommand,
  },
};

/** Given a command's name, the program has only that command, which is quicker. Otherwise it has them all. */
export async function createProgram(name?: string): Promise<Command> {
  const program = new Command("heartwood")
    .description("Erlang/OTP's supervision for ordinary programs")
    .usage("<command> [options]")
    .version(VERSION, "-V, --version", "print the version")
    .helpOption("-h, --help", "print this help")
    .helpCommand(false)
    .configureHelp(HELP)
    .configureOutput({
      outputError: () => {},
      getOutHasColors: () => hasColour(process.stdout),
      getErrHasColors: () => hasColour(process.stderr),
    })
    .exitOverride();
  const all = Object.entries(GROUPS).flatMap(([group, files]) =>
    Object.entries(files).map(([names, load]) => ({ group, names: names.split(" "), load })),
  );
  const named = all.filter(({ names }) => name !== undefined && names.includes(name));
  const wanted = named.length > 0 || name === "--version" || name === "-V" ? named : all;
  for (const { group, load } of wanted) (await load())(program.commandsGroup(group));
  for (const command of program.commands) command.helpCommand(false);
  return program;
}

/** The name of the deepest command that the first of these words lead to. */
export function commandNamedBy(command: Command, [word, ...rest]: readonly string[]): string {
  const next = command.commands.find((each) => each.name() === word);
  return next ? commandNamedBy(next, rest) : nameOf(command);
}
