import { type Command, Option } from "commander";
import {
  type ReadLogsResponse,
  ReadLogsResponseSchema,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Connection, notRunning } from "../connection.ts";
import { CommandError, EXIT } from "../exit.ts";
import { type ClientOptions, wholeNumber, withClientOptions, withPeriodOptions } from "../options.ts";
import { followLogs, Prefixer, RawLines, reportSkipped } from "../output/log-lines.ts";
import { exitWithReader } from "../output/reader.ts";
import { printStreamJson } from "../output/stream-json.ts";
import { jsonOf, write } from "../output/terminal.ts";
import { datesOf, type Period, periodOf } from "../period.ts";
import { withSource } from "../source.ts";
import { supervisorOf } from "../supervisor.ts";

/** Of each child, when nothing else is asked and the output is for a person to read. */
const USUAL_LINES = 100;

interface LogsOptions extends ClientOptions, Period {
  readonly follow?: boolean;
  readonly lines?: number;
  readonly grep?: string;
  readonly ignoreCase?: boolean;
  readonly raw?: boolean;
}

export function logsCommand(program: Command): void {
  const command = program
    .command("logs")
    .description("show children's output")
    .argument("[path]", "only this child or subtree (default: all but system/)")
    .option("-f, --follow", "keep printing new output")
    .option(
      "-n, --lines <count>",
      `each child's last lines, or last matches (default: ${USUAL_LINES} with -f, or on a terminal without --grep; else all)`,
      wholeNumber(0, 2 ** 32 - 1),
    )
    .option("--grep <regex>", "only lines that match this JavaScript regular expression")
    .option("-i, --ignore-case", "have --grep match letters in either case");
  withPeriodOptions(command).addOption(
    new Option("--raw", "the lines as they were written, with no prefix").conflicts("json"),
  );
  withClientOptions(command).action((given: string | undefined, options: LogsOptions) => {
    const { grep, ignoreCase, follow } = options;
    if (ignoreCase && grep === undefined) throw new CommandError("--ignore-case needs --grep", EXIT.usage);
    const { since, until } = datesOf(options);
    // A search that showed only some of its matches would seem to have shown them all.
    const isForReading = follow || (process.stdout.isTTY && grep === undefined);
    const lines = options.lines ?? (!since && isForReading ? USUAL_LINES : undefined);
    const query = { path: given ?? "", lines, grep, ignoreCase };
    const printer = options.raw ? new RawLines() : new Prefixer();
    const show = async (batch: ReadLogsResponse): Promise<void> => {
      if (options.json) return write(`${jsonOf(ReadLogsResponseSchema, batch)}\n`);
      reportSkipped(batch);
      await write(printer.lines(batch.lines));
    };
    return withSource(options, async (source) => {
      if (follow && source instanceof Connection) {
        exitWithReader();
        return followLogs(source, { ...query, since, until }, show);
      }
      const batches = (await supervisorOf(source)).readLogs({ ...query, ...periodOf({ since, until }) });
      if (options.json && !follow) return printStreamJson(ReadLogsResponseSchema, "lines", batches);
      for await (const batch of batches) await show(batch);
      if (follow && !(source instanceof Connection)) throw notRunning(source.folder);
    });
  });
}
