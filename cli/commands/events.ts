import type { Command } from "commander";
import { type Event, WatchEventsResponseSchema } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Connection, notRunning } from "../connection.ts";
import { type ClientOptions, withClientOptions, withPeriodOptions } from "../options.ts";
import { eventText, followEvents } from "../output/event-lines.ts";
import { exitWithReader } from "../output/reader.ts";
import { printStreamJson } from "../output/stream-json.ts";
import { jsonOf, paint, write } from "../output/terminal.ts";
import { localTime } from "../output/time.ts";
import { type Period, periodOf } from "../period.ts";
import { withSource } from "../source.ts";
import { supervisorOf } from "../supervisor.ts";

interface EventsOptions extends ClientOptions, Period {
  readonly follow?: boolean;
}

export function eventsCommand(program: Command): void {
  const command = program
    .command("events")
    .description("show what has happened, and why")
    .argument("[path]", "only this child or subtree")
    .option("-f, --follow", "keep printing new events");
  withClientOptions(withPeriodOptions(command)).action((path: string | undefined, options: EventsOptions) => {
    const query = { path, ...periodOf(options) };
    return withSource(options, async (source) => {
      const line = (event: Event): string =>
        options.json
          ? jsonOf(WatchEventsResponseSchema, { events: [event] })
          : `${paint("dim", localTime(event.time))} ${eventText(event)}`;
      const show = (events: Event[]): Promise<void> =>
        write(events.map((event) => `${line(event)}\n`).join(""));
      if (options.follow && source instanceof Connection) {
        exitWithReader();
        return followEvents(source, query, show);
      }
      const batches = (await supervisorOf(source)).watchEvents({ ...query, noFollow: true });
      if (options.json && !options.follow)
        return printStreamJson(WatchEventsResponseSchema, "events", batches);
      for await (const { events } of batches) await show(events);
      if (options.follow && !(source instanceof Connection)) throw notRunning(source.folder);
    });
  });
}
