// What befalls a stormy world: faults, and operators who race them.
import { hasRole } from "../../services/supervisor/tree/model.ts";
import { edited } from "./configs.ts";
import { SERVICES } from "./services.ts";

function someProcess({ machine, random }, wanted) {
  return random.pick([...machine.families.values()].filter(wanted));
}

const isService = ({ path }) => SERVICES.includes(path);

function freeze(world, actors): void {
  const untilMs = world.timeline.nowMs + world.random.between(100, world.random.pick([900, 8000]));
  for (const actor of actors) if (actor) actor.frozenUntilMs = Math.max(actor.frozenUntilMs, untilMs);
}

/** An operator's call reaches the supervisor that is there now, or nobody. */
function call(world, act): void {
  const { supervisor, timeline } = world;
  timeline.after(0, supervisor, () => world.stormy && !world.disk.shutdown && act(supervisor));
}

function command(type: string, more = (_random) => ({})) {
  return (world) =>
    call(world, (supervisor) => {
      const { random } = world;
      const paths = [...supervisor.tree.nodes.keys()].filter((path) => path && !path.startsWith("system"));
      // Commands at one path are the ones that race.
      if (!paths.includes(world.lastTarget) || random.chance(0.6)) world.lastTarget = random.pick(paths);
      supervisor.dispatch({
        type,
        path: world.lastTarget,
        what: `\`${type}\` was asked for`,
        ...more(random),
      });
    });
}

function ownRequest(type: string) {
  return (world) =>
    call(world, (supervisor) => {
      const { path, run } = someProcess(world, ({ program }) => program && program.stdin !== "attach") ?? {};
      const forMs = world.random.between(100, 8000);
      if (path) supervisor.dispatch({ type, path, run, forMs, hasAsked: world.random.chance(0.5) });
    });
}

function release(world): void {
  call(world, (supervisor) => {
    const path = world.random.pick([...world.checks.limited]);
    if (path) supervisor.dispatch({ type: "release", path, by: "limit", what: "it had room again" });
  });
}

/** It goes on being judged stalled, by whichever supervisor there is, until it is gone. */
function stall(world): void {
  const process = someProcess(world, ({ program, started }) => started && program);
  if (!process) return;
  const { path, run } = process;
  const fault = { kind: "stalled", timeoutMs: 2000, lacking: "no new output" };
  process.hung = true;
  world.timeline.every(2000, process, () => {
    const { supervisor, timeline } = world;
    timeline.after(0, supervisor, () => supervisor.post({ type: "faulted", path, run, fault }));
  });
}

function reload(world): void {
  call(world, () => world.reload(edited(world.random, world.written)));
}

function attachOrDetach(world): void {
  call(world, (supervisor) => {
    const node = world.random.pick(
      [...supervisor.tree.nodes.values()].filter((own) => hasRole(own, "on_demand")),
    );
    if (!node) return;
    const { path } = node.spec;
    const leaves = supervisor.claims.delete(path);
    if (!leaves) supervisor.claims.add(path);
    supervisor.dispatch({ type: leaves ? "detach" : "attach", path, what: "a client came or went" });
  });
}

function spend(world): void {
  call(world, (supervisor) => {
    const { random, spending } = world;
    const process = someProcess(world, (each) => !isService(each));
    if (!process) return;
    if (random.chance(0.15)) spending.reset(process.path.split(/[/.]/)[0]);
    else spending.report(process.path, random.between(3, 12));
    supervisor.enforceSpending();
  });
}

/** Each with its weight. */
const MISHAPS = {
  crash: [12, (world) => someProcess(world, (process) => !isService(process))?.crash()],
  finish: [
    3,
    (world) =>
      someProcess(
        world,
        ({ program, spawnedAtMs }) => program && world.timeline.nowMs - spawnedAtMs > 9000,
      )?.die({ kind: "code", code: 0 }),
  ],
  hang: [
    4,
    (world) => {
      const process = someProcess(world, ({ program, started }) => started && program?.heartbeat?.timeoutMs);
      if (process) process.hung = true;
    },
  ],
  "kill a service": [2, (world) => someProcess(world, isService)?.crash()],
  "freeze a service": [2, (world) => freeze(world, [someProcess(world, isService)])],
  "kill the supervisor": [1, (world) => world.supervisor.die()],
  "freeze the supervisor": [1, (world) => freeze(world, [world.supervisor])],
  "pause the machine": [
    1,
    (world) => freeze(world, [world.machine, world.supervisor, ...world.machine.families.values()]),
  ],
  "break a stream": [
    1,
    (world) => {
      const link = world.random.pick(Object.values(world.services.links));
      if (link) link.stream.broken = true;
    },
  ],
  start: [5, command("start")],
  stop: [3, command("stop")],
  restart: [3, command("restart")],
  roll: [3, command("roll")],
  refresh: [1, command("refresh")],
  reload: [6, reload],
  spend: [3, spend],
  attach: [2, attachOrDetach],
};

const GUARDRAIL_MISHAPS = {
  "stop for a while": [2, command("stop_for", (random) => ({ forMs: random.between(100, 15_000) }))],
  "rest itself": [2, ownRequest("own_rest")],
  "restart itself": [2, ownRequest("own_restart")],
  "reach a limit": [1, command("rest", () => ({ by: "limit", reason: "it is at a limit" }))],
  "have room again": [2, release],
  stall: [1, stall],
};

/** A deck to draw from. Each world leaves some kinds out, so that the rest can pile up. */
export function mishapsFor(random) {
  return Object.entries({ ...MISHAPS, ...GUARDRAIL_MISHAPS })
    .filter(([name]) => name === "crash" || random.chance(0.75))
    .flatMap(([name, [weight, happen]]) => Array(weight).fill({ name, happen }));
}
