// The supervisor's list of what is wrong now, as it is. It is never shown as empty unless it has just been read.

import { useState } from "preact/hooks";
import { type Problem, ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { allItems } from "../../lib/client/paging.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { counted, formatCount } from "../model/format.ts";
import type { Link } from "../model/incidents.ts";
import { outputLink, tasksLink } from "../model/route.ts";
import { problemStatus, type Status, toneOf } from "../model/status.ts";
import { nameOf } from "../model/tree.ts";
import { Badge, Card, Freshness, More, NextLink, PathLink, Sentence, Time } from "./parts.tsx";

const FIRST_SHOWN = 50;

const TASK_STATES: Partial<Record<ProblemKind, string>> = {
  [ProblemKind.DEAD_TASKS]: "dead",
  [ProblemKind.STRANDED_TASKS]: "queued",
  [ProblemKind.TASKS_LOST]: "queued",
};

/** The whole answer in a few words, for the top of every page and for its title. */
export function summaryOf({ connection, problems }: Live): Status {
  if (connection === "connecting") return { label: "Not yet known", tone: "idle" };
  if (connection !== "live") return { label: "State unknown", tone: "bad" };
  const [worst] = problems;
  if (!worst) return { label: "No problems", tone: "good" };
  return { label: counted(problems.length, "problem"), tone: toneOf(worst.severity) };
}

function ProblemItem({ live, problem, at }: { live: Live; problem: Problem; at?: string }) {
  const { path, kind, text, owner } = problem;
  const state = TASK_STATES[kind];
  const tasks = state && tasksLink(nameOf(path), { state });
  const isInTree = live.tree.has(path);
  const output = isInTree ? { label: "Output", href: outputLink(path) } : undefined;
  const link: Link | undefined = tasks ? { label: "Tasks", href: tasks } : output;
  return (
    <li>
      <Badge {...problemStatus(problem)} />
      <p>
        {path !== at && (
          <span class="subject">
            <PathLink path={path} href={isInTree ? undefined : tasks} />
            {owner && <span class="chip">{owner}</span>}
          </span>
        )}
        <Sentence text={text} />
      </p>
      <NextLink link={link} />
    </li>
  );
}

/** `at` is the path that the page is about, which need not be named again. */
export function ProblemList({
  live,
  problems,
  at,
}: {
  live: Live;
  problems: readonly Problem[];
  at?: string;
}) {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? problems : problems.slice(0, FIRST_SHOWN);
  return (
    <>
      <ul class="list problems">
        {shown.map((problem, index) => (
          <ProblemItem key={index} live={live} problem={problem} at={at} />
        ))}
      </ul>
      {shown.length < problems.length && (
        <More label={`Show all ${formatCount(problems.length)} problems`} onMore={() => setWhole(true)} />
      )}
    </>
  );
}

export function AllProblems({ live }: { live: Live }) {
  const { connection, problems, readAtMs, failure } = live;
  const isKnown = connection === "live";
  return (
    <Card title="Needs attention">
      {connection === "connecting" && <p class="muted">Reading…</p>}
      {(connection === "late" || connection === "lost") && (
        <p>
          <Badge label="unknown" tone="bad" /> What is wrong now cannot be read:{" "}
          {failure ?? "no answer has come"}.
          {readAtMs && problems.length > 0 && (
            <>
              {" "}
              This is the list from <Time wallMs={readAtMs} />.
            </>
          )}
        </p>
      )}
      {isKnown && problems.length === 0 && <p class="all-clear good">Nothing is wrong.</p>}
      <ProblemList live={live} problems={problems} />
    </Card>
  );
}

/** Those at or under a path, and those elsewhere that hold it down or hide its state. */
export function ProblemsAt({ live, path }: { live: Live; path: string }) {
  const found = usePolled(
    live,
    live.problems.length === 0
      ? undefined
      : {
          key: `problems ${path}`,
          everyMs: 60_000,
          load: ({ supervisor }, options) =>
            allItems("problems", (pageToken) => supervisor.listProblems({ path, pageToken }, options)),
        },
    [live.problems],
  );
  const problems = found.value ?? live.problems.filter((problem) => problem.path === path);
  if (problems.length === 0 && found.failure === undefined) return null;
  return (
    <Card title="Problems">
      {found.failure !== undefined && <Freshness live={live} of={found} what="its problems" />}
      <ProblemList live={live} problems={problems} at={path} />
    </Card>
  );
}
