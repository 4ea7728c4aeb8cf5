import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { RpcError, Status } from "../../lib/rpc/errors.ts";
import { commandNamedBy, createProgram } from "../program.ts";
import { EXAMPLES } from "./examples.ts";
import { failureText } from "./failure.ts";
import { nameOf, withSubcommands } from "./help.ts";

/** Parses as the real command does, runs nothing, and returns the name of the command that would have run. */
async function parse(args) {
  const program = await createProgram(args[0]);
  let ran = "";
  for (const command of withSubcommands(program)) {
    command.configureOutput({ writeOut: () => {} });
    if (command.commands.length > 0) continue;
    command.action(() => {
      ran = nameOf(command);
    });
  }
  await program.parseAsync(args, { from: "user" }).catch((error) => {
    if (error.code !== "commander.helpDisplayed") throw error;
  });
  return ran;
}

async function refusal(line) {
  const args = line.split(" ");
  const error = await parse(args).then(
    () => new RpcError(Status.NOT_FOUND, "NO_SUCH_CHILD", "there is no child"),
    (thrown) => thrown,
  );
  return failureText(error, args, commandNamedBy(await createProgram(), args));
}

test("every command's help has an example, and says what each argument is", async () => {
  const commands = withSubcommands(await createProgram());
  expect(Object.keys(EXAMPLES).sort()).toEqual(commands.map(nameOf).sort());
  for (const command of commands) {
    expect(command.helpInformation()).toMatch(/\nExamples:\n {2}# .+\n {2}.*heartwood /);
    for (const { description } of command.registeredArguments)
      expect(description, nameOf(command)).not.toBe("");
  }
});

test.skipIf(process.platform === "win32")("every example parses, and is of its own command", async () => {
  const examples = Object.entries(EXAMPLES).flatMap(([name, lines]) =>
    Object.values(lines).map((line) => ({ name, line })),
  );
  // A real shell splits the words. What the examples pipe or redirect to is cut off.
  const script = examples.map(
    ({ line }) => `${line.replace(/^eval "\$\((.*)\)"$/, "$1").replace(/ [|>] .*/, "")}; echo`,
  );
  const heartwood = `heartwood() { printf '%s\\t' "$@"; printf '\\r'; }`;
  const printed = execFileSync("sh", ["-c", [heartwood, ...script].join("\n")], { encoding: "utf8" }).split(
    "\n",
  );
  for (const [index, { name, line }] of examples.entries()) {
    const calls = printed[index].split("\t\r").slice(0, -1);
    expect(calls.length, line).toBeGreaterThan(0);
    for (const call of calls) expect((await parse(call.split("\t"))).slice(0, name.length), line).toBe(name);
  }
});

test("the help begins with the five commands that a newcomer needs, and each command loads alone", async () => {
  const program = await createProgram();
  const [, first] = /\nStart here:\n(.*?)\n\n/s.exec(program.helpInformation());
  expect(first.match(/(?<=^ {2})\w+/gm)).toEqual(["init", "up", "status", "logs", "down"]);
  for (const name of program.commands.map(nameOf)) {
    const loaded = (await createProgram(name)).commands.map(nameOf);
    expect(loaded).toContain(name);
    expect(loaded.length).toBeLessThan(4);
  }
});

test.each([
  ["l", "`heartwood ls`"],
  ["list --all", "`heartwood status`"],
  ["ps", "`heartwood status`"],
  ["delete web", "`heartwood remove PATH`"],
  ["tail -f web", "`heartwood logs -f PATH`"],
  ["save", "`heartwood startup`"],
  ["monit", "`heartwood status --watch`"],
  ["daemon-reload", "`heartwood reload`"],
  ["-v", "`heartwood --version`"],
  ["start app.js", "`heartwood add app -- node app.js`"],
  ["start bot.py --name bot", "`heartwood add app -- python3 bot.py`"],
  ["start ecosystem.config.js", "`heartwood import ecosystem.config.js > heartwood.yaml`"],
  ["up staging.yaml", "`heartwood up -d -f staging.yaml`"],
  ["start", "`heartwood up`"],
  ["restart all", "`heartwood restart /`"],
  ["reload web", "`heartwood restart --rolling PATH`"],
  ["down web", "`heartwood stop PATH`"],
  ["stauts", "Did you mean status?"],
  ["task list texts --state ded", "`heartwood task list --help`"],
  ["status --interval 0", "at least 100ms"],
  ["add web node server.js --verbose", "put `--` before the program"],
  ["\x1b[2J", "'\\x1b[2J'"],
])("%j is answered with %s", async (line, advice) => {
  expect(await refusal(line)).toContain(advice);
});

test("no command of ours is taken for another supervisor's", async () => {
  for (const name of (await createProgram()).commands.map(nameOf))
    expect(failureText(new Error("it failed"), [name], name)).toBe("heartwood: it failed");
});

test("a state folder that cannot be written gets advice", () => {
  for (const code of ["EACCES", "EROFS"])
    expect(failureText(Object.assign(new Error(code), { code }), ["up"], "up")).toContain("--state-dir");
});
