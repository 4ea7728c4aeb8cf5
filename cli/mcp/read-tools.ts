// The tools that only read. Each says what the command of its name prints.
import { z } from "zod";
import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { messageOf } from "../../lib/errors.ts";
import { shortenLine } from "../../lib/log-line.ts";
import { readProblems } from "../commands/check.ts";
import { readIncidents, renderIncidents } from "../commands/incidents.ts";
import { readTree } from "../commands/status/tree.ts";
import { usedRows } from "../commands/terminal/screen.ts";
import { renderExplanation } from "../commands/why.ts";
import { Connection, notRunning } from "../connection.ts";
import { childrenTable } from "../output/children.ts";
import { eventText } from "../output/event-lines.ts";
import { tamed } from "../output/log-lines.ts";
import { renderMutes } from "../output/on-call.ts";
import { renderProblems } from "../output/problems.ts";
import { inert } from "../output/terminal.ts";
import { localTime } from "../output/time.ts";
import { parseTime, periodOf, type Time } from "../period.ts";
import type { Source } from "../source.ts";
import { supervisorOf } from "../supervisor.ts";
import { Excerpt } from "./answer.ts";
import { type Tool, tool } from "./tool.ts";

const PATH = z
  .string()
  .max(1000)
  .describe(
    "A child (app/loop), a replica (app/loop.3), a subtree (app), pools/NAME or jobs/NAME, as `status` lists it",
  );
const SCOPE = PATH.optional().describe(`${PATH.description}. Leave it out for everything`);
const LINES = z.int().min(1).max(500).default(50).describe("How many of the newest to return");

function time(description: string): z.ZodOptional<z.ZodType<Time, string>> {
  const parsed = z.string().transform((text, context) => {
    try {
      return parseTime(text);
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  });
  return parsed
    .optional()
    .describe(
      `${description}: a duration back from now, such as 10m, a local time of day, such as 03:00, or an ISO 8601 time`,
    );
}

const PERIOD = { since: time("Nothing from before this"), until: time("Nothing from after this") };

function running(source: Source): Connection {
  if (source instanceof Connection) return source;
  throw notRunning(source.folder);
}

function orElse(excerpt: Excerpt, none: string): Excerpt {
  return excerpt.lines.length > 0 ? excerpt : Excerpt.of(none);
}

export const READ_TOOLS: Readonly<Record<string, Tool<Source>>> = {
  check: tool({
    description:
      "List all that is wrong now, worst first: failed or hung children, failing pools and jobs, undelivered alerts. Start here, and call it again to see whether a fix has worked.",
    input: z.strictObject({ path: SCOPE }),
    async run(source: Source, { path }) {
      const problems = await readProblems(running(source), path);
      return Excerpt.of(problems.length > 0 ? renderProblems(problems) : "Nothing is wrong.");
    },
  }),
  status: tool({
    description:
      "Show the supervision tree: each child's path, state, health, uptime, restarts, CPU and memory. Use it to learn the paths that the other tools take.",
    input: z.strictObject({ path: SCOPE }),
    async run(source: Source, { path }) {
      const { children, problems, mutes } = await running(source).read(
        "supervisor",
        SupervisorService,
        (client) => readTree(client, path),
      );
      // The problems come first, so that a long table cannot push them out of the answer.
      const sections = [
        problems.length > 0 && renderProblems(problems),
        renderMutes(mutes),
        childrenTable(children),
      ];
      return Excerpt.of(sections.filter(Boolean).join("\n\n"));
    },
  }),
  why: tool({
    description:
      "Explain why one child is in its state: the chain of causes, how its last run ended, that run's last lines of output, its earlier runs and its open incidents. It also works while Heartwood is down.",
    input: z.strictObject({
      path: PATH.min(1),
      run: z
        .int()
        .min(1)
        .max(2 ** 31)
        .optional()
        .describe("The id of an earlier run to explain, from a previous answer"),
    }),
    async run(source: Source, request, signal) {
      const response = await (await supervisorOf(source)).explainChild(request, { signal });
      return Excerpt.of(renderExplanation(response).join("\n"));
    },
  }),
  logs: tool({
    description:
      "Read or search the children's stdout and stderr, rotated files included. It returns the newest lines that fit the arguments, oldest first, with secrets masked as ${NAME}. It also works while Heartwood is down.",
    input: z.strictObject({
      path: SCOPE,
      grep: z
        .string()
        .max(1000)
        .optional()
        .describe("Only lines that match this JavaScript regular expression"),
      ignore_case: z.boolean().optional().describe("Have grep match letters in either case"),
      ...PERIOD,
      lines: LINES,
    }),
    async run(source: Source, { path, grep, ignore_case: ignoreCase, lines, ...period }, signal) {
      const excerpt = new Excerpt("last", lines);
      // One more than is shown tells whether there are earlier ones.
      const request = { path, grep, ignoreCase, lines: lines + 1, ...periodOf(period) };
      const unfinished = new Set<string>();
      for await (const batch of (await supervisorOf(source)).readLogs(request, { signal })) {
        for (const line of batch.lines) {
          const isRest = unfinished.delete(line.path);
          if (line.partial) unfinished.add(line.path);
          if (isRest) continue;
          const text = tamed(shortenLine(Buffer.from(line.data).toString()));
          excerpt.add(`${localTime(line.time)} ${line.path} | ${text}`);
        }
      }
      return orElse(excerpt, "No line was found.");
    },
  }),
  screen: tool({
    description:
      "Read what the terminal of a child with `tty` shows now, as plain text, with secrets masked as ${NAME}. Use it to see whether an interactive program is working, or is waiting for an answer.",
    input: z.strictObject({
      path: PATH.min(1),
      history: z
        .int()
        .min(0)
        .max(1000)
        .optional()
        .describe("Also return this many of the rows that have scrolled off"),
    }),
    async run(source: Source, { path, history }, signal) {
      const supervisor = await supervisorOf(running(source));
      const excerpt = new Excerpt("last");
      for (const row of usedRows(await supervisor.getScreen({ path, historyRows: history }, { signal })))
        excerpt.add(row);
      excerpt.omission = "rows above these did not fit.";
      return orElse(excerpt, "The screen is empty.");
    },
  }),
  events: tool({
    description:
      "Read the journal: every start, exit, restart and command, with its reason. It returns the newest events that fit the arguments, oldest first. Use it to see what happened in which order. It also works while Heartwood is down.",
    input: z.strictObject({ path: SCOPE, ...PERIOD, lines: LINES }),
    async run(source: Source, { path, lines, ...period }, signal) {
      const excerpt = new Excerpt("last", lines);
      const request = { path, noFollow: true, ...periodOf(period) };
      for await (const { events } of (await supervisorOf(source)).watchEvents(request, { signal }))
        for (const event of events) excerpt.add(`${localTime(event.time)} ${eventText(event)}`);
      return orElse(excerpt, "No event was found.");
    },
  }),
  incidents: tool({
    description:
      "List the incidents, which are the lasting failures that people are alerted to: the open ones with their cause, owner and last lines, and then those that were lately resolved. It also works while Heartwood is down.",
    input: z.strictObject({ path: SCOPE }),
    async run(source: Source, { path }) {
      const { incidents, warnings } = await readIncidents(source, path, false);
      const told = warnings.map((warning) => `Warning: ${inert(warning)}`);
      return Excerpt.of([...told, renderIncidents(source, incidents)].join("\n"));
    },
  }),
};
