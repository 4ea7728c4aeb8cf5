// The generated parts of docs/reference/commands.md, from the definitions that also make the help.
import type { Argument, Command, Option } from "commander";
import { exampleLines, nameOf, withSubcommands } from "../../cli/help/help.ts";
import { INSTANCE_OPTIONS } from "../../cli/options.ts";
import { table } from "./markdown.ts";

function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function optionRows(command: Command, options: readonly Option[]): string[][] {
  const help = command.createHelp();
  return options.map((option) => [`\`${option.flags}\``, help.optionDescription(option)]);
}

function sectionOf(command: Command): string {
  const help = command.createHelp();
  const described = (argument: Argument): string[] => [
    `\`${argument.name()}\``,
    help.argumentDescription(argument),
  ];
  const own = command.options.filter(
    (option) => !option.hidden && option.helpGroupHeading !== INSTANCE_OPTIONS,
  );
  const rows = [...command.registeredArguments.map(described), ...optionRows(command, own)];
  return [
    `### ${nameOf(command)}`,
    `\`${help.commandUsage(command)}\``,
    `${capitalised(command.description())}.`,
    ...(rows.length > 0 ? [table(["Takes", "Meaning"], rows)] : []),
    ["```sh", ...exampleLines(command), "```"].join("\n"),
  ].join("\n\n");
}

export function commandParts(program: Command): Record<string, string> {
  const leaves = (command: Command): Command[] =>
    withSubcommands(command).filter((each) => each.commands.length === 0);
  const link = (command: Command): string =>
    `[\`${nameOf(command)}\`](#${nameOf(command).replaceAll(" ", "-")})`;
  const groups = [...new Set(program.commands.map((command) => command.helpGroup()))].map((group) => [
    group.replace(/:$/, ""),
    program.commands
      .filter((command) => command.helpGroup() === group)
      .flatMap(leaves)
      .map(link)
      .join(", "),
  ]);
  const status = program.commands.find((command) => command.name() === "status") as Command;
  const shared = status.options.filter((option) => option.helpGroupHeading === INSTANCE_OPTIONS);
  return {
    index: table(["Group", "Commands"], groups),
    instance: table(["Flag", "Meaning"], optionRows(status, shared)),
    reference: leaves(program).map(sectionOf).join("\n\n"),
  };
}
