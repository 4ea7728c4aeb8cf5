// Runs what a button asks for, once, and keeps what came of it.
import { Code } from "@connectrpc/connect";
import { useEffect, useRef, useState } from "preact/hooks";
import { sleep } from "../../lib/async/wait.ts";
import type { Report } from "../model/reports.ts";
import { failureOf, hasCode, isRefusal } from "./api.ts";
import type { Live } from "./live.ts";

/** However quickly an action ends, a second press within this time is taken to be part of the first. */
const LEAST_BUSY_MS = 700;
const GOOD_NEWS_MS = 10_000;

/** The signal fires when nobody is left to read the report. It must not call off the change itself. */
export type Act = (signal: AbortSignal) => Promise<Report>;

/** `atMs` is by the supervisor's clock. */
export type DatedReport = Report & { readonly name: string; readonly atMs: number };

export interface Actions {
  readonly busy: readonly string[];
  /** What came of each action that has ended since the last one was started. */
  readonly reports: readonly DatedReport[];
  /** `name` is the subject of a sentence, such as "The restart". It does nothing while one of that name is busy. */
  readonly run: (name: string, act: Act) => Promise<void>;
  readonly dismiss: (report: DatedReport) => void;
}

function reportOfError(name: string, error: unknown): Report {
  const why = failureOf(error);
  if (isRefusal(error)) return { tone: "bad", title: `${name} was refused:`, text: why };
  if (hasCode(error, Code.Aborted)) return { tone: "bad", title: `${name} was cut short:`, text: why };
  return {
    tone: "bad",
    title: `${name} was not confirmed:`,
    text: `${why}. It may have taken effect all the same.`,
  };
}

export function useActions(live: Live): Actions {
  const state = useRef({ busy: new Set<string>(), page: new AbortController() }).current;
  useEffect(() => () => state.page.abort(), []);
  const [busy, setBusy] = useState<readonly string[]>([]);
  const [reports, setReports] = useState<readonly DatedReport[]>([]);
  const dismiss = (report: DatedReport): void => setReports((all) => all.filter((other) => other !== report));

  const run: Actions["run"] = async (name, act) => {
    if (state.busy.has(name)) return;
    const leastWait = sleep(LEAST_BUSY_MS);
    setBusy([...state.busy.add(name)]);
    setReports([]);
    const outcome = await act(state.page.signal).catch((error) => reportOfError(name, error));
    const report = { ...outcome, name, atMs: Date.now() + live.skewMs };
    setReports((all) => [...all, report]);
    if (report.tone === "good") setTimeout(() => dismiss(report), GOOD_NEWS_MS);
    live.refresh();
    await leastWait;
    state.busy.delete(name);
    setBusy([...state.busy]);
  };
  return { busy, reports, run, dismiss };
}
