// Plays a scenario file. In one, "#" begins a comment, ">" a command and "|" a line of the command's
// config. The indented lines are what happened, and `vitest -u` writes them afresh.

import { parse } from "yaml";
import { formatDuration, parseDuration } from "../../lib/config/units.ts";
import { isNamed } from "../../services/supervisor/tree/lifecycle.ts";
import { Nodes } from "../../services/supervisor/tree/nodes.ts";
import { isSettled, summarize, viewTree } from "../../services/supervisor/tree/view.ts";
import { describeNote, nameOf } from "../../services/supervisor/tree/wording.ts";
import { Rig } from "./rig.ts";

const OPERATOR_VERBS = ["start", "stop", "restart", "roll", "refresh", "attach", "detach"];

function lineOf({ type, path, run, note }, rig: Rig): string | undefined {
  if (type === "spawn" || type === "stop")
    return `${type} ${path}${rig.tree.nodes.get(path)?.spec.startsFirst ? ` (run ${run})` : ""}`;
  if (type === "give_up") return "Heartwood exits";
  if (type !== "note") return undefined;
  const isGroup = rig.tree.nodes.get(note.path)?.spec.kind === "group";
  if (note.kind === "failed" && isGroup) return `${nameOf(note.path)} gave up: ${note.failure.fault.why}`;
  const told =
    ["backoff", "parked", "recovered", "notice"].includes(note.kind) ||
    (note.kind === "failed" && note.stays) ||
    (note.kind === "ready" && note.replaces);
  return told ? `${nameOf(note.path)} ${describeNote(note)}` : undefined;
}

function commandsOf(rig: Rig, print: (line: string) => void) {
  const views = () => viewTree(rig.tree, rig.nowMs);
  const end = (path, exit) => rig.tell(path, { type: "ended", exit });
  return {
    ...Object.fromEntries(
      OPERATOR_VERBS.map((type) => [
        type,
        (path) => rig.send({ type, path, what: `\`${type} ${path}\` was asked for` }),
      ]),
    ),
    "stop-for": (path, duration) =>
      rig.send({
        type: "stop_for",
        path,
        forMs: parseDuration(duration),
        what: `\`stop ${path} --for ${duration}\` was asked for`,
      }),
    rest: (path, by) => rig.send({ type: "rest", path, by, reason: `${by} said so` }),
    release: (path, by) => rig.send({ type: "release", path, by, what: `${by} released it` }),
    shutdown: () => rig.send({ type: "shutdown", what: "`down` was asked for" }),
    wait: (duration) => rig.wait(parseDuration(duration)),

    exit: (path, code) => end(path, { kind: "code", code: Number(code) }),
    kill: (path) => end(path, { kind: "signal", signal: "SIGKILL" }),
    "hook-begins": (path) => rig.tell(path, { type: "preparing" }),
    /** It exits, and its after_stop hook begins. */
    "exit-to-hook": (path, code) =>
      rig.tell(path, {
        type: "faulted",
        fault: { kind: "exit", exit: { kind: "code", code: Number(code) } },
      }),
    "hook-ends": (path) => rig.tell(path, { type: "prepared" }),
    extend: (path, duration) => rig.tell(path, { type: "extended", byMs: parseDuration(duration) }),
    stopping: (path) => rig.tell(path, { type: "stopping" }),
    ready: (path) => rig.tell(path, { type: "ready" }),
    silence: (path) => rig.tell(path, { type: "faulted", fault: { kind: "silent", timeoutMs: 30_000 } }),
    stall: (path) =>
      rig.tell(path, {
        type: "faulted",
        fault: { kind: "stalled", timeoutMs: 1_200_000, lacking: "no new output" },
      }),
    "asks-rest": (path, duration) =>
      rig.tell(path, { type: "own_rest", forMs: parseDuration(duration), hasAsked: true }),
    "prints-rest": (path, duration) =>
      rig.tell(path, { type: "own_rest", forMs: parseDuration(duration), hasAsked: false }),
    "asks-restart": (path) => rig.tell(path, { type: "own_restart" }),
    lost: (path) => rig.tell(path, { type: "lost" }),
    /** With no pid, what it had left has ended. */
    survivor: (path, pid) =>
      rig.send({ type: "survivors", survivors: new Map(pid ? [[path, [Number(pid)]]] : []) }),
    /** As on Windows, when the next supervisor can adopt no process. */
    "all-lost"() {
      const running = [...rig.tree.nodes.values()].filter(({ spec }) => spec.kind === "process");
      const what = "it ended with the last supervisor";
      rig.send(
        ...running.map(({ spec, lastRun }) => ({ type: "lost", path: spec.path, run: lastRun, what })),
      );
    },
    /** Every kind of news about an earlier run. */
    stale(path) {
      const run = rig.tree.nodes.get(path).lastRun - 1;
      rig.tell(path, { run, type: "ready" });
      rig.tell(path, { run, type: "faulted", fault: { kind: "silent", timeoutMs: 30_000 } });
      rig.tell(path, { run, type: "ended", exit: { kind: "unknown" } });
      rig.tell(path, {
        run,
        type: "decided",
        decision: { action: "park", trialAfterMs: null, reason: "stale" },
      });
    },

    slow: (path) => rig.slow.add(path),
    stubborn: (path) => rig.stubborn.add(path),
    broken: (path) => rig.refusals.set(path, Number.POSITIVE_INFINITY),
    granted: (path) => rig.granted.add(path),
    mended(path) {
      for (const faults of [rig.slow, rig.stubborn, rig.refusals]) faults.delete(path);
    },
    "restart-manager"(state) {
      if (state === "down") rig.unanswered = [];
      else rig.answerAll();
    },
    "new-supervisor"() {
      rig.tree = { ...rig.tree, nodes: new Nodes(JSON.parse(JSON.stringify([...rig.tree.nodes]))) };
      rig.send(
        { type: "recovered" },
        { type: "configure", plan: rig.applied.topPlan(), what: "it was replaced" },
      );
    },

    status() {
      for (const { node, state, detail } of views())
        if (isNamed(node) && node.spec.path !== "/")
          print(`${node.spec.path}: ${state}${detail && ` (${detail})`}`);
    },
    why: (path) =>
      print(summarize(views().find(({ node }) => node.spec.path === path)).replace(/ at 1970\S+Z/g, "")),
    /** Whether the run that it has, or else will get, has the config's definition. */
    definition(path) {
      const { phase, keeps, spec } = rig.tree.nodes.get(path);
      print(
        (phase.definition ?? keeps ?? spec.definition) === spec.definition ? "the config's" : "an older one",
      );
    },
    settled: (path) => print(isSettled(rig.tree, path) ? "yes" : "no"),
  };
}

/** Returns the file as it should read. `new` begins with an empty world; `config` is `up`, and then `reload`. */
export function play(text: string): string {
  const script = text
    .trimEnd()
    .split("\n")
    .filter((line) => !line.startsWith(" "));
  const output: string[] = [];
  const print = (line: string) => output.push(`    ${line}`);
  let rig: Rig;
  let shownMs = 0;
  const effect = (done) => {
    const line = lineOf(done, rig);
    if (line === undefined) return;
    if (rig.nowMs > shownMs) print(`after ${formatDuration(rig.nowMs - shownMs)}:`);
    shownMs = rig.nowMs;
    print(line);
  };
  while (script.length > 0) {
    const line = script.shift();
    output.push(line);
    if (!line.startsWith(">")) continue;
    const yaml: string[] = [];
    while (script[0]?.startsWith("|")) yaml.push(script.shift());
    output.push(...yaml);
    for (const command of line.slice(1).split(";")) {
      const [name, ...words] = command.trim().split(" ");
      if (name === "new") rig = new Rig({ effect });
      shownMs = rig.nowMs;
      if (name === "config") rig.configure(parse(yaml.map((own) => own.slice(2)).join("\n")));
      else if (name !== "new") commandsOf(rig, print)[name](...words);
    }
  }
  return `${output.join("\n")}\n`;
}
