// What the commands that start or stop something have in common: the wait, and the account of how it went.

import type { Command } from "commander";
import {
  type Child,
  ChildKind,
  ChildState,
  type Outcome,
  Role,
} from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Controller, sleep } from "../lib/async/wait.ts";
import { allItems } from "../lib/client/paging.ts";
import { excerptOf } from "../lib/excerpt.ts";
import { isWithin } from "../lib/tree-path.ts";
import { CommandError } from "./exit.ts";
import type { ClientOptions } from "./options.ts";
import { stateWord } from "./output/children.ts";
import { inert } from "./output/terminal.ts";
import type { Supervisor } from "./supervisor.ts";

const POLL_MS = 2500;
const REPEAT_MS = 60_000;
const NAMED_CHILDREN = 3;
const LISTED_FAILURES = 20;
const QUOTED_LINES = 10;

export interface ChangeOptions extends ClientOptions {
  readonly wait: boolean;
}

export function withNoWait(command: Command): Command {
  return command.option("--no-wait", "return once the change is accepted");
}

/** What is being started or stopped under the paths; or if nothing is, whatever that may be waiting for. */
function awaitedOf(children: readonly Child[], paths: readonly string[]): Child[] {
  const busy = children.filter(
    ({ kind, state, role, hook, otherRun }) =>
      (state === ChildState.STARTING ||
        state === ChildState.STOPPING ||
        hook !== "" ||
        otherRun !== undefined) &&
      (kind === ChildKind.PROCESS || role === Role.POOL),
  );
  const own = busy.filter((child) => paths.some((path) => isWithin(child.path, path)));
  return own.length > 0 ? own : busy;
}

async function tellWaits(
  supervisor: Supervisor,
  paths: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  let told = { text: "", atMs: 0 };
  for (await sleep(POLL_MS, signal); !signal.aborted; await sleep(POLL_MS, signal)) {
    const children = await allItems("children", (pageToken) =>
      supervisor.listChildren({ pageToken, noMeasure: true }, { signal }),
    ).catch(() => []);
    const awaited = awaitedOf(children, paths);
    const named = awaited
      .slice(0, NAMED_CHILDREN)
      .map(({ path, state, detail }) => `${path}, which is ${stateWord(state)}${detail && ` (${detail})`}`);
    const more = awaited.length > named.length ? [`${awaited.length - named.length} more`] : [];
    const text = [...named, ...more].join("; ");
    if (text === "" || signal.aborted || (text === told.text && performance.now() - told.atMs < REPEAT_MS))
      continue;
    console.error(`Waiting for ${inert(text)}`);
    told = { text, atMs: performance.now() };
  }
}

/** Waits for a change. If that takes long, it says on stderr what it is waiting for. */
export async function awaitChange<T>(
  supervisor: Supervisor,
  paths: readonly string[],
  change: Promise<T>,
): Promise<T> {
  const done = new Controller();
  void tellWaits(supervisor, paths, done.signal);
  try {
    return await change;
  } finally {
    done.abort();
  }
}

/** Tells of each forced kill, and ends the command with exit code 1 if something did not start. */
export function reportOutcome(outcome: Outcome | undefined): void {
  for (const { path, message } of outcome?.kills ?? []) console.error(inert(`heartwood: ${path} ${message}`));
  requireStarted(outcome);
}

/** Throws, with the causes and the last lines, if something did not start. */
export function requireStarted(outcome: Outcome | undefined): void {
  const { failures = [] } = outcome ?? {};
  const [first] = failures;
  if (!first) return;
  const lines = failures
    .slice(0, LISTED_FAILURES)
    .flatMap(({ path, text, lastLines }) => [
      `${path} ${text}`,
      ...excerptOf(lastLines, QUOTED_LINES).map((line) => `  | ${line}`),
    ]);
  const more =
    failures.length > LISTED_FAILURES ? [`${failures.length - LISTED_FAILURES} more did not start.`] : [];
  const advice = `\`heartwood why ${first.waitsFor || first.path}\` says more.`;
  throw new CommandError([...lines, ...more, advice].join("\n"));
}
