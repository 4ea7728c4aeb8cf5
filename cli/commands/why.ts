import type { Command } from "commander";
import {
  type ExplainChildResponse,
  ExplainChildResponseSchema,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { type ClientOptions, wholeNumber, withClientOptions } from "../options.ts";
import { incidentNotes, kindName, renderMutes } from "../output/on-call.ts";
import { renderProblems } from "../output/problems.ts";
import { spendTable } from "../output/spend.ts";
import { inert, paint, print, printJson, quoted } from "../output/terminal.ts";
import { localTime } from "../output/time.ts";
import { withSource } from "../source.ts";
import { supervisorOf } from "../supervisor.ts";

export function renderExplanation({
  child,
  summary,
  causes,
  lastRun,
  earlierRuns,
  breaches,
  hooks,
  problems,
  incidents,
  mutes,
  spend,
}: ExplainChildResponse): string[] {
  const heading = (text: string): string[] => ["", paint("bold", text)];
  const dated = (time: Parameters<typeof localTime>[0], text: string): string =>
    `  ${paint("dim", localTime(time))}  ${inert(text)}`;
  const lines = [inert(summary)];
  if (child?.statusText) lines.push(`It says: ${inert(child.statusText)}`);
  if (child?.nextAttemptTime) lines.push(`Its next attempt is at ${localTime(child.nextAttemptTime)}.`);
  if (child?.listen.length) lines.push(`Its clients connect to ${inert(child.listen.join(" or "))}.`);
  if (child?.owner) lines.push(`Its owner is ${inert(child.owner)}.`);
  if (problems.length > 0) lines.push("", renderProblems(problems));
  if (spend.length > 0) lines.push(...heading("Spending limits"), spendTable(spend));
  if (incidents.length > 0) lines.push(...heading("Open incidents"));
  for (const incident of incidents) {
    const state = incident.acknowledgeTime ? "" : ", not acknowledged";
    lines.push(dated(incident.openTime, `${incident.path}: ${kindName(incident)}${state}`));
    lines.push(...incidentNotes({ ...incident, muteEndTime: undefined }).map((note) => `    ${note}`));
  }
  if (mutes.length > 0) lines.push("", renderMutes(mutes));
  // If the only cause is the child's own failure, the line about its last run already says so.
  if (causes.some((cause) => cause.path !== "" && cause.path !== child?.path)) {
    lines.push(...heading("Causes, nearest first"));
    for (const { time, text, run, lastLines } of causes)
      lines.push(dated(time, run > 0 ? `${text} (run ${run})` : text), ...quoted(lastLines, "    "));
  }
  if (lastRun) {
    lines.push(...heading(`Run ${lastRun.run}${lastRun.endTime ? "" : ", which has not ended"}`));
    if (lastRun.startTime) lines.push(dated(lastRun.startTime, lastRun.startReason));
    if (lastRun.endTime) lines.push(dated(lastRun.endTime, lastRun.endReason));
    lines.push(...quoted(lastRun.lastLines, "    "));
  }
  if (hooks.length > 0) lines.push(...heading("Hooks"));
  for (const { hook, run, endTime, text, lastLines } of hooks) {
    // A run that failed in this hook has the hook's lines as its own.
    const isQuoted =
      hook === "before_start" &&
      [lastRun, ...earlierRuns].some((each) => each?.run === run && each.lastLines.length > 0);
    lines.push(
      dated(endTime, run > 0 ? `run ${run} ${text}` : text),
      ...quoted(isQuoted ? [] : lastLines, "    "),
    );
  }
  if (breaches.length > 0)
    lines.push(
      ...heading("Breaches of limits"),
      ...breaches.map(({ time, run, message }) => dated(time, `run ${run} ${message}`)),
    );
  if (earlierRuns.length > 0)
    lines.push(
      ...heading("Earlier runs"),
      ...earlierRuns.flatMap(({ run, endTime, startTime, endReason, lastLines }) => [
        dated(endTime ?? startTime, `run ${run} ${endReason}`),
        ...quoted(lastLines, "    "),
      ]),
    );
  return lines;
}

export function whyCommand(program: Command): void {
  const command = program
    .command("why")
    .description("say why a child is in its state")
    .argument("<path>", "a child, a replica or a supervisor")
    .option("--run <id>", "explain this earlier run", wholeNumber(1, 2 ** 31));
  withClientOptions(command).action((path: string, options: ClientOptions & { run?: number }) =>
    withSource(options, async (source) => {
      const response = await (await supervisorOf(source)).explainChild({ path, run: options.run });
      if (options.json) printJson(ExplainChildResponseSchema, response);
      else print(renderExplanation(response).join("\n"));
    }),
  );
}
