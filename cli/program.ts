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
    why: async () => (await import("./commands/why.ts")).whyCommand,
    events: async () => (await import("./commands/events.ts")).eventsCommand,
    incidents: async () => (await import("./commands/incidents.ts")).incidentsCommand,
    sweep: async () => (await import("./commands/sweep.ts")).sweepCommand,
    dashboard: async () => (await import("./commands/dashboard.ts")).dashboardCommand,
    doctor: async () => (await import("./commands/doctor/doctor.ts")).doctorCommand,
  },
  "Talk to a child:": {
    signal: async () => (await import("./commands/signal.ts")).signalCommand,
    send: async () => (await import("./commands/send.ts")).sendCommand,
    attach: async () => (await import("./commands/attach.ts")).attachCommand,
  },
  "Tasks and jobs:": {
    task: async () => (await import("./commands/task/task.ts")).taskCommand,
    pools: async () => (await import("./commands/pools.ts")).poolsCommand,
    "jobs job": async () => (await import("./commands/jobs.ts")).jobCommands,
  },
  "Set up and deploy:": {
    import: async () => (await import("./commands/import.ts")).importCommand,
    validate: async () => (await import("./commands/validate.ts")).validateCommand,
    completion: async () => {
      const { completionCommand } = await import("./commands/completion.ts");
      return (program) => completionCommand(program, createProgram);
    },
    startup: async () => (await import("./commands/startup/startup.ts")).startupCommand,
    upgrade: async () => (await import("./commands/upgrade.ts")).upgradeCommand,
    token: async () => (await import("./commands/token.ts")).tokenCommand,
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
  for (const { group, load } of named.length > 0 ? named : all) (await load())(program.commandsGroup(group));
  for (const command of program.commands) command.helpCommand(false);
  return program;
}

/** The name of the deepest command that the first of these words lead to. */
export function commandNamedBy(command: Command, [word, ...rest]: readonly string[]): string {
  const next = command.commands.find((each) => each.name() === word);
  return next ? commandNamedBy(next, rest) : nameOf(command);
}
