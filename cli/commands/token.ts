import { readFileSync } from "node:fs";
import { type Command, Option } from "commander";
import {
  CreateTokenResponseSchema,
  type ListTokensResponse,
  ListTokensResponseSchema,
  type NamedToken,
  RevokeTokenResponseSchema,
  RotateSecretResponseSchema,
  TokenScope,
  TokenState,
} from "../../gen/heartwood/supervisor/v1/tokens_pb.ts";
import { messageOf } from "../../lib/errors.ts";
import { toDuration } from "../../lib/rpc/time.ts";
import { CommandError, EXIT } from "../exit.ts";
import { type ClientOptions, durationMs, withClientOptions } from "../options.ts";
import { type Cell, table } from "../output/table.ts";
import { inert, paint, print, printJson } from "../output/terminal.ts";
import { toTheSecond } from "../output/time.ts";
import { withSupervisor } from "../supervisor.ts";

/** The supervisor syncs a file, and then waits up to 4 s for the other services. */
export const TOKEN_CALL = { deadlineMs: 30_000 } as const;

interface TokenOptions extends ClientOptions {
  readonly readOnly?: boolean;
  readonly pool?: string;
  readonly name?: string;
  readonly expires?: number;
  readonly revoke?: string;
}

interface RotateOptions extends ClientOptions {
  readonly secretFile?: string;
  readonly newPingUrls?: boolean;
}

function create(options: TokenOptions): Promise<void> {
  const { readOnly, pool, name, expires } = options;
  return withSupervisor(options, async (supervisor) => {
    const request = { readOnly, pool, name, expiresIn: toDuration(expires) };
    const response = await supervisor.createToken(request, TOKEN_CALL);
    if (options.json) printJson(CreateTokenResponseSchema, response);
    else print(response.token);
  });
}

function revoke(name: string, options: ClientOptions): Promise<void> {
  return withSupervisor(options, async (supervisor) => {
    const response = await supervisor.revokeToken({ name }, TOKEN_CALL);
    const { unconfirmedServices: behind } = response;
    if (options.json) printJson(RevokeTokenResponseSchema, response);
    else print(`The token ${name} is revoked.`);
    if (behind.length > 0)
      throw new CommandError(
        `there is no confirmation from ${behind.join(", ")}\nA service accepts the token until it reaches the supervisor. Run this again to check.`,
      );
  });
}

function rowOf(token: NamedToken): Cell[] {
  const { name, scope, pool, state, createTime, creator, expireTime, lastUseTime } = token;
  const word = (TokenState[state] ?? "unknown").toLowerCase();
  return [
    name,
    scope === TokenScope.POOL ? `pool ${pool}` : scope === TokenScope.READ ? "read-only" : "admin",
    state === TokenState.VALID ? word : { text: word, style: "dim" },
    toTheSecond(createTime),
    creator,
    toTheSecond(expireTime) || "never",
    toTheSecond(lastUseTime) || "never",
  ];
}

function render({ tokens, silentServices }: ListTokensResponse): string {
  if (tokens.length === 0)
    return "There is no valid token with a name. `heartwood token --name NAME` makes one.";
  const columns = [
    ...["NAME", "SCOPE", "STATE"].map((title) => ({ title })),
    { title: "MADE", spare: 2 },
    { title: "BY", spare: 1 },
    ...["EXPIRES", "LAST USED"].map((title) => ({ title })),
  ];
  const warning = `There is no answer from ${silentServices.join(", ")}, so a later use may be missing.`;
  const warnings = silentServices.length > 0 ? [paint("yellow", inert(warning))] : [];
  return [table(columns, tokens.map(rowOf)), ...warnings].join("\n");
}

function readSecret(file: string): string {
  let secret: string;
  try {
    secret = readFileSync(file, "utf8").trim();
  } catch (error) {
    throw new CommandError(`the secret file ${file} cannot be read: ${messageOf(error)}`, EXIT.usage);
  }
  if (secret === "") throw new CommandError(`the secret file ${file} is empty`, EXIT.usage);
  return secret;
}

function rotate(options: RotateOptions): Promise<void> {
  const { secretFile, newPingUrls } = options;
  const secret = secretFile === undefined ? "" : readSecret(secretFile);
  return withSupervisor(options, async (supervisor) => {
    const response = await supervisor.rotateSecret({ secret, newPingUrls }, TOKEN_CALL);
    const { unconfirmedServices: behind, keptPingUrls: kept } = response;
    if (options.json) printJson(RotateSecretResponseSchema, response);
    else {
      print(
        "The secret is replaced. Running children keep their tokens, and `heartwood token` makes others.",
      );
      if (newPingUrls) print("`heartwood jobs` shows the new ping URLs.");
      if (kept.length > 0)
        print(
          inert(`These jobs keep their ping URLs, which --new-ping-urls would replace: ${kept.join(", ")}.`),
        );
    }
    if (behind.length > 0)
      throw new CommandError(
        `there is no confirmation from ${behind.join(", ")}\nPut the new secret in each one's secret file, or restart it with that secret. Run this again to check.`,
      );
  });
}

export function tokenCommands(program: Command): void {
  const token = program
    .command("token")
    .description("print a token for the API (default: an admin's), or revoke one")
    .option("--name <name>", "name it, so that it is listed, shown in events and can be revoked")
    .option("--expires <duration>", "how long it lasts, such as 30d (default: no limit)", durationMs)
    .addOption(new Option("--read-only", "one that can only read").conflicts("pool"))
    .option("--pool <name>", "one that can only submit to, read and work for this pool")
    .addOption(
      new Option("--revoke <name>", "revoke the token with this name").conflicts([
        "name",
        "expires",
        "readOnly",
        "pool",
      ]),
    );
  withClientOptions(token).action((options: TokenOptions) => {
    // An unset shell variable must not turn into an admin's token, or into one that cannot be revoked.
    if (options.pool === "") throw new CommandError("--pool needs a pool's name", EXIT.usage);
    for (const flag of ["name", "revoke"] as const)
      if (options[flag] === "") throw new CommandError(`--${flag} needs a token's name`, EXIT.usage);
    return options.revoke === undefined ? create(options) : revoke(options.revoke, options);
  });

  const tokens = program
    .command("tokens")
    .description("list the tokens that have names, with their last use")
    .option("--all", "also those that have expired or were revoked");
  withClientOptions(tokens).action((options: ClientOptions & { all?: boolean }) =>
    withSupervisor(options, async (supervisor) => {
      const response = await supervisor.listTokens({ all: options.all }, TOKEN_CALL);
      if (options.json) printJson(ListTokensResponseSchema, response);
      else print(render(response));
    }),
  );

  const rotateSecret = program
    .command("rotate-secret")
    .description("replace the secret, which ends every token but the children's")
    .option("--secret-file <file>", "holds the new secret (default: a random one)")
    .option("--new-ping-urls", "also replace the ping URLs of jobs that run elsewhere");
  withClientOptions(rotateSecret).action(rotate);
}
