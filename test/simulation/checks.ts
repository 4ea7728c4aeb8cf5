// What must hold at every step.
import { deepEqual, equal, ok } from "node:assert/strict";
import { ancestorsOf, isLive, isUp, runsOf, subtreeOf, TOP } from "../../services/supervisor/tree/model.ts";
import { step } from "../../services/supervisor/tree/step.ts";
import { summarize, viewTree } from "../../services/supervisor/tree/view.ts";
import { describeNote } from "../../services/supervisor/tree/wording.ts";

function freeze(value): void {
  if (typeof value !== "object" || value === null || Object.isFrozen(value)) return;
  Object.values(Object.freeze(value)).forEach(freeze);
}

function lineOf(tree, node): string[] {
  return [node, ...ancestorsOf(tree, node)].map(({ spec }) => spec.path);
}

export class Checks {
  /** What operators have stopped, worked out from their commands and not from the tree's own holds. */
  readonly stopped = new Set<string>();
  /** What they have started by name, which runs even if it is disabled. */
  readonly #named = new Set<string>();
  /** What a limit keeps at rest, and until when `stop --for` keeps each path down. Both come from the events alone. */
  readonly limited = new Set<string>();
  readonly #restsUntilMs = new Map<string, number>();
  readonly #world;

  constructor(world) {
    this.#world = world;
  }

  /** The real `step`, checked. */
  step(before, events, moment, foreseen) {
    const entries = [...before.nodes];
    for (const input of [before, events, ...before.nodes.values()]) freeze(input);
    for (const { type, path = "", run = "", decision } of events)
      this.#world.record(`> ${type} ${path} ${run} ${decision?.action ?? ""}`);
    const result = step(before, events, moment, foreseen);
    const { tree, effects, changed } = result;
    const untouched = entries.every(([path, node]) => before.nodes.get(path) === node);
    ok(untouched && entries.length === before.nodes.size, "step changed its input");
    for (const path of [...before.nodes.keys(), ...tree.nodes.keys()])
      ok(changed.has(path) || tree.nodes.get(path) === before.nodes.get(path), `${path} would not be stored`);

    for (const event of events) {
      this.#followRests(before, event, moment.wallMs);
      this.#follow(before, event);
    }
    for (const paths of [this.stopped, this.#named, this.limited, this.#restsUntilMs])
      for (const path of paths.keys()) if (!tree.nodes.has(path)) paths.delete(path);
    for (const effect of effects) {
      if (effect.type === "spawn") this.#maySpawn(tree, effect.path);
      if (effect.type === "stop") this.#mayStop(tree, effect);
      if (effect.type !== "note") continue;
      this.#world.record(`${effect.note.path} ${effect.note.run} ${describeNote(effect.note)}`);
      this.#world.count(effect.note.kind === "failed" ? effect.note.failure.fault.kind : effect.note.kind);
      if (effect.note.kind === "ready" && effect.note.replaces) this.#world.count("takeover");
      if (effect.note.kind === "failed" && effect.note.stays < effect.note.run)
        this.#world.count("failed replacement");
      if (effect.note.kind === "started" && effect.note.cause.as)
        this.#world.count(`start after ${effect.note.cause.as}`);
      if (effect.note.kind === "exited" && effect.note.clean) this.#world.count("clean exit");
    }
    for (const path of changed) {
      const [old, node] = [before.nodes.get(path), tree.nodes.get(path)];
      if (node?.rollHalt && !old?.rollHalt) this.#world.count("halted roll");
      if (node?.dueRestart?.deferred && !old?.dueRestart?.deferred) this.#world.count("deferred restart");
    }
    if (changed.size > 0) this.#isWhole(tree, moment.nowMs);
    return result;
  }

  #followRests(tree, { type, path, by, forMs }, wallMs: number): void {
    const node = tree.nodes.get(path);
    if (!node) return;
    if (type === "rest" && by === "limit") this.limited.add(path);
    if (type === "release" && by === "limit") this.limited.delete(path);
    if (type === "stop_for") {
      this.stopped.delete(path);
      this.#restsUntilMs.set(path, wallMs + forMs);
    }
    if (!["start", "restart", "roll", "stop"].includes(type)) return;
    for (const link of [...lineOf(tree, node), ...subtreeOf(tree, node).map(({ spec }) => spec.path)])
      this.#restsUntilMs.delete(link);
  }

  #follow(tree, { type, path }): void {
    const node = tree.nodes.get(path);
    if (!node || tree.nodes.get(TOP).held) return;
    if (type === "stop") {
      this.stopped.add(path);
      this.#named.delete(path);
    }
    if (type !== "start" && type !== "restart" && type !== "roll") return;
    // Starting one child of a stopped or disabled supervisor leaves the others stopped.
    for (const { spec, children, held } of ancestorsOf(tree, node).reverse()) {
      if (!this.stopped.delete(spec.path) && held?.by !== "config") continue;
      for (const child of children) if (tree.nodes.get(child).held?.by !== "config") this.stopped.add(child);
    }
    for (const { spec } of type === "start" ? subtreeOf(tree, node) : [node]) this.stopped.delete(spec.path);
    for (const link of lineOf(tree, node)) this.#named.add(link);
  }

  #maySpawn(tree, path: string): void {
    equal(tree.nodes.get(TOP).held, null, `${path} was spawned during the shutdown`);
    this.#world.spending.checkSpawn(path);
    for (const link of lineOf(tree, tree.nodes.get(path))) {
      ok(!this.stopped.has(link), `${path} was spawned, though ${link} is stopped by hand`);
      ok(!this.limited.has(link), `${path} was spawned, though ${link} is at a limit`);
      ok(
        this.#world.timeline.nowMs >= (this.#restsUntilMs.get(link) ?? 0),
        `${path} was spawned before the rest of ${link} was over`,
      );
      ok(
        tree.nodes.get(link).spec.enabled || this.#named.has(link),
        `${path} was spawned, though ${link} is disabled`,
      );
    }
  }

  /** Covers the tree's own timeouts, which no outage of ours may run out. */
  #mayStop(tree, { path, run }): void {
    const node = tree.nodes.get(path);
    const failure = node && runsOf(node).find((each) => each.run === run)?.failure;
    const { families } = this.#world.machine;
    const process = families.get(run);
    if (node?.other?.run === run && run < node.lastRun && !failure && node.phase.readyAtMs !== null)
      ok(
        families.get(node.lastRun)?.started ?? true,
        `${path} has lost its old run to one that is not ready`,
      );
    ok(
      !failure || !process?.alive || process.hung || process.defect,
      `${path} is healthy, and is being stopped as a failure`,
    );
  }

  #isWhole(tree, nowMs: number): void {
    const views = viewTree(tree, nowMs);
    equal(views.length, tree.nodes.size, "a node has no place in the tree");
    const last = views.at(-1);
    deepEqual(
      viewTree(tree, nowMs, (node) => node === last.node),
      [last],
    );
    for (const view of views) {
      const { spec, phase, stop, parent, held, other } = view.node;
      const summary = summarize(view);
      ok(!/undefined|NaN|\[object/.test(summary + view.detail), summary);
      ok(!stop || isLive(phase), `${spec.path} is down, and still has a stop request`);
      ok(!held || !isUp(phase) || stop, `${spec.path} is held, and is not being stopped`);
      ok(!view.node.rests || !isUp(phase) || stop, `${spec.path} rests, and is not being stopped`);
      if (other?.kind === "starting")
        ok(phase.kind === "running" && !stop, `${spec.path} has a replacement, and no run to replace`);
      if ((isLive(phase) || other) && parent !== null)
        ok(isLive(tree.nodes.get(parent).phase), `${spec.path} has outlived its supervisor`);
      if (this.stopped.has(spec.path) && !isLive(phase) && !other)
        deepEqual([spec.path, view.state], [spec.path, "stopped"]);
    }
  }
}
