import { CommanderError } from "commander";
import { codeOf, messageOf } from "../lib/errors.ts";
import { CommandError, EXIT, exitCodeOf } from "./exit.ts";
import { isWorkingFolderGone } from "./locate.ts";
import { withSharedOptionsLast } from "./options.ts";
import { surviveHangUp } from "./output/hang-up.ts";
import { commandNamedBy, createProgram } from "./program.ts";

const FOLDER_GONE = [
  "the folder that this command was run in has been deleted",
  "Go to your project's folder with `cd`, also if it has been made again, or give full paths, as in --file /srv/app.",
].join("\n");

// A reader that has gone, as under `| head`, is no failure: a change is carried through, and `write` ends a stream.
process.stdout.on("error", (error) => {
  if (codeOf(error) === "EPIPE" || (codeOf(error) === "EIO" && process.stdout.isTTY)) return;
  console.error(`heartwood: the output cannot be written: ${messageOf(error)}`);
  process.exit(EXIT.failed);
});
process.stderr.on("error", () => {});
surviveHangUp();

const given = withSharedOptionsLast(process.argv.slice(2));
const args = given[0] === "help" ? [...given.slice(1), "--help"] : given;
const program = await createProgram(args[0]);
program.hook("preAction", async (_, command) => {
  if (!command.options.some(({ long }) => long === "--own")) return;
  await (await import("./instance/announce.ts")).announceInstance(command.name(), command.opts());
});
try {
  await program.parseAsync(args, { from: "user" });
} catch (thrown) {
  const error = isWorkingFolderGone(thrown) ? new CommandError(FOLDER_GONE, EXIT.usage) : thrown;
  const isUsage = error instanceof CommanderError;
  process.exitCode = isUsage ? error.exitCode && EXIT.usage : exitCodeOf(error);
  const hasPrinted = isUsage && (error.exitCode === 0 || error.code === "commander.help");
  if (!hasPrinted) {
    const { failureText } = await import("./help/failure.ts");
    console.error(failureText(error, args, commandNamedBy(program, args)));
  }
}
// grpc-js cannot call off an attempt to connect, and one to a host that does not answer lasts two minutes.
if (process.exitCode) setTimeout(() => process.stdout.write("", () => process.exit()), 1000).unref();
// Nothing is left to do by then, and Node.js would spend some milliseconds taking its heap apart.
process.once("beforeExit", () => process.exit());
