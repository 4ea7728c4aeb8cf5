// What came of an action, from the reply to it.
import { JobOutcome, type JobRun, type Outcome } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { counted } from "./format.ts";
import type { Tone } from "./status.ts";

export type Verb = "start" | "restart" | "stop";

export interface Report {
  readonly tone: Tone;
  readonly title: string;
  readonly text?: string;
  /** Each text follows its path. */
  readonly items?: readonly { path: string; text: string; lastLines?: readonly string[] }[];
  /** What did not start. The report is out of date once these have stayed up. */
  readonly failedPaths?: readonly string[];
}

const DONE: Record<Verb, string> = { start: "Started", restart: "Restarted", stop: "Stopped" };

export function reportOfChange(verb: Verb, path: string, outcome: Outcome | undefined): Report {
  const { failures = [], kills = [] } = outcome ?? {};
  const items = [...failures, ...kills.map(({ path, message }) => ({ path, text: message }))];
  if (failures.length > 0) {
    const title = `The ${verb} failed: ${counted(failures.length, "child", "children")} did not start.`;
    return { tone: "bad", title, items, failedPaths: failures.map((failure) => failure.path) };
  }
  if (kills.length === 0) return { tone: "good", title: `${DONE[verb]} ${path}.` };
  return {
    tone: "warn",
    title: `${DONE[verb]} ${path}, but ${counted(kills.length, "run")} had to be killed.`,
    items,
  };
}

/** A run that is not known has left the job's history, or its job has been removed. */
export function reportOfRun(run: JobRun | undefined, path: string): Report {
  if (!run) return { tone: "warn", title: "The run was started, and its end is not known." };
  if (run.outcome === JobOutcome.SUCCEEDED) return { tone: "good", title: "The run succeeded." };
  const items = [{ path, text: run.detail, lastLines: run.lastLines }];
  return { tone: "bad", title: "The run did not succeed.", items };
}
