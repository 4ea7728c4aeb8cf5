// Random configs, and the edits that an operator makes to them.
import type { Random } from "./random.ts";

const STRATEGIES = ["one_for_one", "rest_for_one", "one_for_all"];
const NAMES = ["a", "b", "c", "d", "e"];
export const READY_TIMEOUT_SECONDS = 4;
export const FATAL_CODE = 78;
/** A program with this command fails at each start. */
export const BAD_COMMAND = "wrok";

function restartOf(random: Random) {
  return {
    policy: random.pick(["permanent", "permanent", "permanent", "transient", "temporary"]),
    max_restarts: random.pick([0, 1, 3, 20]),
    recovery_timeout: random.pick([2, 5, "never"]),
    on_exhausted: random.chance(0.2) ? "escalate" : "park",
  };
}

function programOf(random: Random) {
  const command = `work ${random.between(1, 1000)}`;
  const timeout = READY_TIMEOUT_SECONDS;
  if (random.chance(0.07)) return { command, stdin: "attach" };
  const common = { command, restart: restartOf(random) };
  if (random.chance(0.25)) common.replicas = random.between(0, 3);
  if (random.chance(0.12)) return { ...common, ready: { exit: true, timeout } };
  if (random.chance(0.5))
    common.ready = random.pick([
      { heartbeat: true, timeout },
      { tcp: 80, timeout },
      { log: "ready", timeout },
    ]);
  if (!common.ready?.tcp && random.chance(0.4)) common.replace = "start_first";
  if (random.chance(0.5)) common.heartbeat = { timeout: random.pick([1, 3]) };
  return common;
}

function childOf(random: Random, depth: number) {
  if (depth >= 2 || random.chance(0.7)) return programOf(random);
  return {
    strategy: random.pick(STRATEGIES),
    max_restarts: random.between(0, 4),
    time_window: 20,
    restart: restartOf(random),
    children: childrenOf(random, depth + 1),
  };
}

function childrenOf(random: Random, depth: number) {
  return Object.fromEntries(
    NAMES.slice(0, random.between(1, 4)).map((name) => [name, childOf(random, depth)]),
  );
}

/** In start order. */
function entriesOf(parent, prefix = "") {
  return Object.entries(parent.children ?? {}).flatMap(([name, child]) => [
    { parent, name, child, path: prefix + name },
    ...entriesOf(child, `${prefix}${name}/`),
  ]);
}

const EDITS = {
  redefine(random, { child }) {
    for (const program of [child, ...entriesOf(child).map((entry) => entry.child)])
      if (program.command) program.command = `work ${random.between(1, 3)}`;
  },
  add(random, { parent }) {
    parent.children[random.pick(NAMES)] ??= childOf(random, 1);
  },
  remove(_, { parent, name }) {
    if (Object.keys(parent.children).length > 1) delete parent.children[name];
  },
  rescale(random, { child }) {
    if (child.command && !child.stdin) child.replicas = random.pick([undefined, 0, 1, 2, 4]);
  },
  reshape(random, { parent, name }) {
    parent.children[name] = childOf(random, 1);
  },
  reorder(_, { parent, name, child }) {
    delete parent.children[name];
    parent.children[name] = child;
  },
  toggle(_, { child }) {
    child.enabled = child.enabled === false;
  },
  retune(random, { child }) {
    if (!child.stdin) child.restart = restartOf(random);
    if (child.children) child.strategy = random.pick(STRATEGIES);
  },
  reverse(_, { child }) {
    if (child.command && !child.stdin && !child.ready?.exit && !child.ready?.tcp)
      child.replace = child.replace ? undefined : "start_first";
  },
  depend(random, { child }, entries) {
    child.depends_on = [`/${random.pick(entries).path}`];
  },
};

/** A valid config that differs by a few edits. */
export function edited(random: Random, written) {
  const next = structuredClone(written);
  for (let edits = random.between(1, 3); edits > 0; edits--) {
    const entries = entriesOf(next);
    random.pick(Object.values(EDITS))(random, random.pick(entries), entries);
  }
  const earlier: string[] = [];
  for (const { child, path } of entriesOf(next)) {
    child.depends_on &&= child.depends_on.filter(
      (on) => earlier.includes(on) && !`/${path}`.startsWith(`${on}/`),
    );
    earlier.push(`/${path}`);
  }
  return JSON.parse(JSON.stringify(next));
}

/** A new version of some programs, of which some may be bad, and some depend on one before them, above all a broken one. */
export function deployed(random: Random, written, broken: { has(path: string): boolean }) {
  const next = structuredClone(written);
  const earlier: string[] = [];
  let bad: string | undefined;
  for (const { child, path } of entriesOf(next).filter((entry) => entry.child.command)) {
    if (random.chance(0.5)) {
      child.command = random.chance(0.3) ? BAD_COMMAND : `work ${random.between(1, 1000)}`;
      if (earlier.length > 0 && random.chance(0.5)) child.depends_on = [bad ?? random.pick(earlier)];
    }
    if (child.command === BAD_COMMAND || broken.has(path)) bad = `/${path}`;
    earlier.push(`/${path}`);
  }
  return next;
}

/** With no bad command, and nothing that keeps a child from starting. */
export function mended(written) {
  const next = structuredClone(written);
  const entries = entriesOf(next);
  const onDemand = entries.filter(({ child }) => child.stdin).map(({ path }) => `/${path}`);
  for (const { child } of entries) {
    if (child.command === BAD_COMMAND) child.command = "work";
    if (child.replicas === 0) child.replicas = 1;
    if (child.depends_on) child.depends_on = child.depends_on.filter((on) => !onDemand.includes(on));
    delete child.enabled;
  }
  return next;
}

export function configOf(random: Random) {
  const budget = {
    max_restarts: random.between(1, 8),
    on_exhausted: random.pick(["restart", "restart", "exit"]),
  };
  return edited(random, {
    restart: { max_backoff: random.pick([0, 4]), max_restart_window: 20, fatal_exit_codes: [FATAL_CODE] },
    supervision: {
      root_supervisor: { type: random.pick(STRATEGIES), ...(random.chance(0.4) ? budget : {}) },
    },
    children: childrenOf(random, 0),
  });
}
