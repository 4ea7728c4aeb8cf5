import { type Command, InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../lib/config/units.ts";
import type { ConnectOptions } from "./connection.ts";
import { parseTime } from "./period.ts";

/** The heading, in the help, of the options that most commands share. */
export const INSTANCE_OPTIONS = "Which instance:";

export interface ClientOptions extends ConnectOptions {
  readonly json?: boolean;
}

/** Adds the options that say which config and state folder are meant. Call it after a command's own. */
export function withLocateOptions(command: Command): Command {
  const shortIsFree = !command.options.some((option) => option.short === "-f");
  return command
    .optionsGroup(INSTANCE_OPTIONS)
    .option(
      `${shortIsFree ? "-f, " : ""}--file <file>`,
      "the config file, or its folder (default: the nearest heartwood.yaml); repeat it to lay more files over the first",
      (file, earlier: string[] = []) => [...earlier, file],
    )
    .option("--state-dir <folder>", "the state folder (default: .heartwood beside the config)")
    .addOption(
      new Option("--own", "your own instance, which is otherwise reached where no config is found").conflicts(
        ["file", "stateDir", "address"],
      ),
    );
}

/** Adds the options that reach a running instance. Call it after a command's own. */
export function withConnectOptions(command: Command): Command {
  return withLocateOptions(command)
    .option("--address <host:port>", "reach the instance with this base port")
    .option("--token <token>", "the token to send (with --address, default: $HEARTWOOD_TOKEN)")
    .option("--tls-ca <file>", "use TLS, and trust this CA (with --address, default: $HEARTWOOD_TLS_CA)")
    .option("--tls-cert <file>", "the certificate to show under mutual TLS (likewise $HEARTWOOD_TLS_CERT)")
    .option("--tls-key <file>", "its key (likewise $HEARTWOOD_TLS_KEY)");
}

/** Adds the options of ClientOptions. Call it after a command's own. */
export function withClientOptions(command: Command): Command {
  return withConnectOptions(command.option("--json", "print the response as protobuf JSON"));
}

export function wholeNumber(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^-?\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
  };
}

export function durationMs(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined)
    throw new InvalidArgumentError("It must be a duration, such as 500ms, 30s, 5m or 1h.");
  return ms;
}

export function withPeriodOptions(command: Command): Command {
  return command
    .option(
      "--since <time>",
      "only since then: a duration such as 10m, a time of day such as 03:00, or an ISO time",
      parseTime,
    )
    .option("--until <time>", "only until then, likewise; with -f, stop following then", parseTime);
}

/** Lets the shared options also stand before the command's name, as an alias would put them. */
export function withSharedOptionsLast(args: readonly string[]): string[] {
  const rest = [...args];
  const moved: string[] = [];
  for (
    let option = rest[0];
    option && /^(-f|--json|--own|--(file|state-dir|address|token|tls-(ca|cert|key))(=.*)?)$/.test(option);
    option = rest[0]
  ) {
    const [, ...value] = rest.splice(0, ["--json", "--own"].includes(option) || option.includes("=") ? 1 : 2);
    moved.push(option === "-f" ? "--file" : option, ...value);
  }
  return rest.toSpliced(rest.includes("--") ? rest.indexOf("--") : rest.length, 0, ...moved);
}
