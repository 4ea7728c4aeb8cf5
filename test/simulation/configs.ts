// Random configs, and the edits that an operator makes to them.
import type { Random } from "./random.ts";

const STRATEGIES = ["one_for_one", "rest_for_one", "one_for_all"];
const NAMES = ["a", "b", "c", "d", "e"];
export const READY_TIMEOUT_SECONDS = 4;
export const FATAL_CODE = 78;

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
    ]);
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
