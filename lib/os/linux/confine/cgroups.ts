// The cgroups in a delegated subtree, whose names all begin with one prefix:
//   own            the launcher, the supervisor, and all that is not confined
//   run-N          a confined run, beside `own` so that its priority counts against what is in there
//   all/run-N      the same while there are overall caps, which are on `all`
import { closeSync, constants, existsSync, mkdirSync, openSync, rmdirSync, writeSync } from "node:fs";
import { basename, join } from "node:path";
import { codeOf } from "../../../errors.ts";
import type { Caps, Confinement, Intervention } from "../../confinement.ts";
import { NICE } from "../../posix/nice.ts";
import { cgroupsIn, type Delegation, pidsIn, readCgroup } from "./delegation.ts";

const CPU_PERIOD_US = 100_000;
/** pids.max counts threads, so it leaves room for them, and only stops a fork bomb between two samples. */
const TASKS = { spare: 1024, perProcess: 64, most: 4 * 1024 * 1024 } as const;
/** A process can fork while its cgroup is being emptied. */
const MOVE_ROUNDS = 10;

interface Group {
  readonly folder: string;
  /** The kernel's event counters, as they were last read. */
  readonly seen: { kills: number; refusals: number; overallOoms: number };
}

function write(folder: string, file: string, value: string | number): void {
  // Some, such as cgroup.kill, may not be opened for reading.
  const fd = openSync(join(folder, file), constants.O_WRONLY);
  try {
    writeSync(fd, String(value));
  } finally {
    closeSync(fd);
  }
}

/** For a file that only some kernels or controllers have. */
function writeIfThere(folder: string, file: string, value: string | number): void {
  if (existsSync(join(folder, file))) write(folder, file, value);
}

function countIn(folder: string, file: string, name: string): number {
  return Number(new RegExp(`^${name} (\\d+)$`, "m").exec(readCgroup(folder, file))?.[1] ?? 0);
}

function move(pids: readonly number[], to: string): void {
  for (const pid of pids) {
    try {
      write(to, "cgroup.procs", pid);
    } catch (error) {
      if (codeOf(error) !== "ESRCH") throw error;
    }
  }
}

function moveAll(from: string, to: string): void {
  for (let round = 0; round < MOVE_ROUNDS && pidsIn(from).length > 0; round++) move(pidsIn(from), to);
}

function setCaps(folder: string, { memory, cpu, processes }: Caps): void {
  // With swap, a family at its limit would crawl on instead of being killed.
  writeIfThere(folder, "memory.swap.max", memory === undefined ? "max" : 0);
  writeIfThere(folder, "memory.max", memory ?? "max");
  writeIfThere(
    folder,
    "cpu.max",
    `${cpu ? Math.round((cpu * CPU_PERIOD_US) / 100) : "max"} ${CPU_PERIOD_US}`,
  );
  const tasks = processes && Math.min(TASKS.spare + TASKS.perProcess * processes, TASKS.most);
  writeIfThere(folder, "pids.max", tasks ?? "max");
}

/** Makes nothing until the first run is placed. Each method throws what the kernel refuses. */
export class Cgroups {
  readonly delegation: Delegation;
  readonly #prefix: string;
  readonly #all: string;
  readonly #groups = new Map<number, Group>();
  /** The cgroups that could not be removed yet, because their last processes were still dying. */
  readonly #lingering = new Set<string>();
  #overall: Caps = {};
  #arranged = false;

  constructor(delegation: Delegation, prefix: string) {
    this.delegation = delegation;
    this.#prefix = prefix;
    this.#all = join(delegation.root, `${prefix}all`);
    for (const parent of [delegation.root, this.#all].filter((folder) => existsSync(folder))) {
      for (const name of cgroupsIn(parent))
        if (name.startsWith(`${prefix}run-`))
          this.#note(Number(name.split("-").at(-1)), join(parent, name), 0);
    }
  }

  setOverall(caps: Caps): void {
    this.#overall = caps;
    if (existsSync(this.#all)) setCaps(this.#all, caps);
  }

  /** Gives the run a cgroup with these caps. `pids` are moved in if it had none. */
  place(run: number, pids: readonly number[], { caps, priority }: Confinement): void {
    const folder = join(this.#parent(), `${this.#prefix}run-${run}`);
    const before = this.#groups.get(run)?.folder;
    mkdirSync(folder, { recursive: true });
    setCaps(folder, caps);
    if (before === folder) return;
    this.#note(run, folder, this.#overallOoms());
    writeIfThere(folder, "memory.oom.group", 1);
    if (priority) writeIfThere(folder, "cpu.weight.nice", NICE[priority]);
    move(pids, folder);
    if (before === undefined) return;
    moveAll(before, folder);
    this.#remove(before);
  }

  get isEmpty(): boolean {
    return this.#groups.size === 0;
  }

  intervention(run: number): Intervention | undefined {
    const group = this.#groups.get(run);
    if (!group) return undefined;
    const { folder, seen } = group;
    const before = { ...seen };
    seen.kills = countIn(folder, "memory.events", "oom_kill");
    seen.refusals = countIn(folder, "pids.events", "max");
    if (seen.kills > before.kills) {
      const byOverall = this.#overallOoms() > seen.overallOoms ? "overall" : "machine";
      const scope = countIn(folder, "memory.events", "oom") > 0 ? "run" : byOverall;
      return { resource: "memory", scope, peak: Number(readCgroup(folder, "memory.peak")) || undefined };
    }
    if (seen.refusals === before.refusals) return undefined;
    const isCapped = (cgroup: string): boolean => Number(readCgroup(cgroup, "pids.max")) > 0;
    const fromAbove = isCapped(this.#all) ? "overall" : "machine";
    return { resource: "processes", scope: isCapped(folder) ? "run" : fromAbove };
  }

  kill(run: number): void {
    const group = this.#groups.get(run);
    if (group) writeIfThere(group.folder, "cgroup.kill", 1);
  }

  release(run: number): void {
    const group = this.#groups.get(run);
    if (!group) return;
    this.kill(run);
    this.#groups.delete(run);
    for (const folder of [group.folder, ...this.#lingering]) this.#remove(folder);
  }

  tidy(keep: readonly number[]): void {
    const kept = new Set(keep);
    for (const run of this.#groups.keys()) if (!kept.has(run)) this.release(run);
    for (const folder of this.#lingering) this.#remove(folder);
    if (this.#groups.size > 0 || this.#lingering.size > 0) return;
    const { root, home } = this.delegation;
    this.#arranged = false;
    this.#remove(this.#all);
    if (!basename(home).startsWith(this.#prefix) || !existsSync(home)) return;
    this.#control(root, "-");
    moveAll(home, root);
    this.#remove(home);
  }

  /** Returns the cgroup under which a run's own is to be made. It sets up the subtree on first use. */
  #parent(): string {
    const { root, home } = this.delegation;
    if (!this.#arranged) {
      mkdirSync(home, { recursive: true });
      moveAll(root, home);
      this.#control(root, "+");
      this.#arranged = true;
    }
    if (Object.keys(this.#overall).length === 0) return root;
    mkdirSync(this.#all, { recursive: true });
    this.#control(this.#all, "+");
    setCaps(this.#all, this.#overall);
    return this.#all;
  }

  #control(folder: string, sign: "+" | "-"): void {
    write(folder, "cgroup.subtree_control", this.delegation.controllers.map((name) => sign + name).join(" "));
  }

  #note(run: number, folder: string, overallOoms: number): void {
    this.#groups.set(run, { folder, seen: { kills: 0, refusals: 0, overallOoms } });
  }

  #overallOoms(): number {
    return countIn(this.#all, "memory.events.local", "oom");
  }

  /** Removes a cgroup, together with any that the run has made inside it. */
  #remove(folder: string): void {
    try {
      for (const name of cgroupsIn(folder)) this.#remove(join(folder, name));
      rmdirSync(folder);
    } catch (error) {
      if (codeOf(error) === "EBUSY") return void this.#lingering.add(folder);
      if (codeOf(error) !== "ENOENT") throw error;
    }
    this.#lingering.delete(folder);
  }
}
