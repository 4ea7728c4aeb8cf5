import type { Random } from "./random.ts";

/** Something that can die or freeze. What is due to it is dropped, or waits until it thaws. */
export interface Actor {
  alive: boolean;
  frozenUntilMs: number;
}

/** The fake clock, and all that is due on it. */
export class Timeline {
  nowMs = 0;
  /** Latest first. */
  readonly #due: { atMs: number; actor: Actor; act: () => void }[] = [];

  after(delayMs: number, actor: Actor, act: () => void): void {
    const atMs = this.nowMs + delayMs;
    this.#due.splice(this.#due.findLastIndex((entry) => entry.atMs > atMs) + 1, 0, { atMs, actor, act });
  }

  every(intervalMs: number, actor: Actor, act: () => void): void {
    this.after(intervalMs, actor, () => {
      act();
      this.every(intervalMs, actor, act);
    });
  }

  run(durationMs: number): void {
    const untilMs = this.nowMs + durationMs;
    while (this.#due.at(-1)?.atMs <= untilMs) {
      const { atMs, actor, act } = this.#due.pop();
      this.nowMs = atMs;
      if (!actor.alive) continue;
      if (actor.frozenUntilMs > atMs) this.after(actor.frozenUntilMs - atMs, actor, act);
      else act();
    }
    this.nowMs = untilMs;
  }
}

/** A gRPC stream: each direction keeps its order, and what is in flight when it breaks is lost. */
export class Stream {
  broken = false;
  readonly #world;
  readonly #inFlight: Map<Actor, (() => void)[]>;

  constructor(world: { timeline: Timeline; random: Random; stormy: boolean }, ends: Actor[]) {
    this.#world = world;
    this.#inFlight = new Map(ends.map((end) => [end, []]));
  }

  get open(): boolean {
    return !this.broken && [...this.#inFlight.keys()].every((end) => end.alive);
  }

  send(to: Actor, deliver: () => void): void {
    const { timeline, random, stormy } = this.#world;
    const queue = this.#inFlight.get(to);
    queue.push(deliver);
    if (queue.length > 1) return;
    timeline.after(random.between(0, stormy && random.chance(0.005) ? 2500 : 10), to, () => {
      for (const each of queue.splice(0)) if (this.open) each();
    });
  }
}
