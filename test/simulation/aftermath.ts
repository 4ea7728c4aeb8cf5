// After the storm: faults that last, which `check` must name, and then their mending, after which it must list nothing.
import { deepEqual } from "node:assert/strict";
import { FLAPPING } from "../../services/supervisor/problems/core/troubles.ts";
import { deployed, mended } from "./configs.ts";
import { DEFECTS } from "./machine.ts";
import { LASTING_IF_INTERMITTENT_MS, LASTING_MS } from "./observer.ts";
import { SERVICES } from "./services.ts";

/** Longer than it takes for anything but flapping to count as over. */
const CALM_MS = 90_000;

function watch(world, durationMs: number): void {
  for (let waitedMs = 0; waitedMs < durationMs && !world.disk.shutdown; waitedMs += 1000) {
    world.observer.look();
    world.timeline.run(1000);
  }
}

export function command(world, type: string, path: string): void {
  world.supervisor.dispatch({ type, path, what: `\`${type}\` was asked for` });
}

export function breakForLong(world): void {
  const { applied, machine, random } = world;
  for (let count = random.between(0, 2); count > 0; count--) {
    const path = random.pick(random.chance(0.1) ? SERVICES : [...applied.lines.keys()]);
    const defect = random.pick(DEFECTS);
    world.record(`lasting: ${path} ${defect}`);
    if (path) machine.break(path, defect);
  }
  watch(world, random.between(0, 10_000));
  for (let count = random.between(0, 2); count > 0 && !world.disk.shutdown; count--) {
    world.reload(deployed(random, world.written, machine.defects));
    watch(world, random.between(0, 8000));
  }
  const isIntermittent = [...machine.defects.values()].includes("exits later");
  watch(world, (isIntermittent ? LASTING_IF_INTERMITTENT_MS : LASTING_MS) + 15_000);
}

export function mend(world): void {
  world.record("all is mended");
  world.machine.defects.clear();
  world.reload(mended(world.written));
}

/** Does what the manual says of a halted roll, and of flapping, which in a few worlds it waits out instead. */
export function awaitAllClear(world): void {
  const { random, supervisor, timeline } = world;
  const waitsOut = random.chance(0.1);
  for (const { kind, path } of supervisor.problems()) {
    if (kind === "roll_halted") command(world, "roll", path);
    if (kind === "replacement_failed" || kind === "restart_loop") command(world, "restart", path);
    if (kind === "flapping" && !waitsOut) command(world, "restart", path);
  }
  const giveUpAtMs = timeline.nowMs + CALM_MS + (waitsOut ? FLAPPING.calmMs : 0);
  while (supervisor.problems().length > 0 && timeline.nowMs < giveUpAtMs) timeline.run(3000);
  expectAllClear(world, "all is mended");
  world.count("all clear");
}

/** A program that has worked for long enough exits with 0, which is no problem at any moment. */
export function finishCleanly(world): void {
  const { machine, random, timeline } = world;
  timeline.run(12_000);
  const isOld = ({ program, spawnedAtMs }) => program && timeline.nowMs - spawnedAtMs >= 12_000;
  const process = random.pick([...machine.families.values()].filter(isOld));
  process?.die({ kind: "code", code: 0 });
  for (let looks = 0; process && looks < 10; looks++) {
    timeline.run(random.between(0, 400));
    expectAllClear(world, `${process.path} has only exited cleanly`);
  }
}

function expectAllClear({ supervisor }, because: string): void {
  const listed = supervisor.problems().map(({ text }) => text);
  deepEqual(listed, [], `${because}, and check lists ${listed.join("; ")}`);
}
