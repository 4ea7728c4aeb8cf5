import { Random } from "../simulation/random.ts";

const STRATEGIES = ["one_for_one", "rest_for_one", "one_for_all"];
const MAX_DEPTH = 3;
/** No restart is forgotten during a case, on either side. */
export const WINDOW_SECONDS = 86_400;

function supervisorOf(random: Random, path: string, depth: number) {
  const children = Array.from({ length: random.between(1, 4) }, (_, index) => {
    const name = "abcd"[index];
    const own = depth === 0 ? name : `${path}/${name}`;
    if (depth < MAX_DEPTH && random.chance(0.35)) return { name, ...supervisorOf(random, own, depth + 1) };
    return { name, path: own, restart: random.pick(["permanent", "permanent", "transient", "temporary"]) };
  });
  return {
    path,
    // A transient supervisor is a listed departure, with a case of its own.
    restart: random.chance(0.2) ? "temporary" : "permanent",
    strategy: random.pick(STRATEGIES),
    maxRestarts: random.between(0, depth === 0 ? 12 : 3),
    children,
  };
}

function workersOf(node): string[] {
  return node.children ? node.children.flatMap(workersOf) : [node.path];
}

/**
 * A tree, and what befalls its workers. After a blow, the worker's next `refusals` starts fail, unless
 * its supervisor is itself started afresh first.
 */
export function caseOf(seed: number) {
  const random = new Random(seed);
  const root = supervisorOf(random, "/", 0);
  const blows = Array.from({ length: random.between(1, 20) }, () => ({
    path: random.pick(workersOf(root)),
    how: random.pick(["crash", "crash", "kill", "normal"]),
    refusals: random.chance(0.15) ? random.between(1, 2) : 0,
  }));
  return { root, blows };
}
