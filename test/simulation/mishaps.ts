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

function command(type: string) {
  return (world) =>
    call(world, (supervisor) => {
      const { random } = world;
      const paths = [...supervisor.tree.nodes.keys()].filter((path) => path && !path.startsWith("system"));
      // Commands at one path are the ones that race.
      if (!paths.includes(world.lastTarget) || random.chance(0.6)) world.lastTarget = random.pick(paths);
      supervisor.dispatch({ type, path: world.lastTarget, what: `\`${type}\` was asked for` });
    });
}

function reload(world): void {
  call(world, (supervisor) => {
    world.apply(edited(world.random, world.written));
    supervisor.dispatch({ type: "configure", plan: world.applied.rootPlan, what: "the config was reloaded" });
  });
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

/** Each with its weight. */
const MISHAPS = {
  crash: [12, (world) => someProcess(world, (process) => !isService(process))?.crash()],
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
  attach: [2, attachOrDetach],
};

/** A deck to draw from. Each world leaves some kinds out, so that the rest can pile up. */
export function mishapsFor(random) {
  return Object.entries(MISHAPS)
    .filter(([name]) => name === "crash" || random.chance(0.75))
    .flatMap(([name, [weight, happen]]) => Array(weight).fill({ name, happen }));
}
