import { codeOf, messageOf } from "../../../errors.ts";
import type { Abilities, Caps, Confinement, Confiner, Intervention } from "../../confinement.ts";
import type { ProcessId, SpawnRequest } from "../../os.ts";
import { NICE } from "../../posix/nice.ts";
import type { Families } from "../families.ts";
import { type Libc, ownLimit, RLIMIT_NOFILE } from "../libc.ts";
import { statOf, treeOf } from "../proc.ts";
import { spawnProcess } from "../spawn.ts";
import { linuxAbilities } from "./abilities.ts";
import { Cgroups } from "./cgroups.ts";
import { findDelegation } from "./delegation.ts";
import { spawnGated } from "./gate.ts";
import { exactMemory } from "./memory.ts";
import { pause } from "./pause.ts";
import { mayRaisePriority, setCores, setNice, usableCores } from "./scheduling.ts";

/** Cgroup v2 where a subtree has been delegated; otherwise what any process may do to its children. */
export class LinuxConfiner implements Confiner {
  readonly #libc: Libc;
  readonly #families: Families;
  readonly #prefix: string;
  /** Our cgroups, or the reason that we have none. Undefined until they have been looked for. */
  #found: Cgroups | string | undefined;
  #abilities: Abilities | undefined;
  #cores: number[] | undefined;
  #listener = (_: string): void => {};

  constructor(libc: Libc, families: Families, folderId: string) {
    this.#libc = libc;
    this.#families = families;
    this.#prefix = `heartwood-${folderId.slice(0, 8)}.`;
  }

  abilities(): Abilities {
    const found = this.#find();
    this.#abilities ??= linuxAbilities(
      typeof found === "string" ? found : found.delegation,
      mayRaisePriority(this.#libc),
    );
    return this.#abilities;
  }

  cores(): number[] {
    this.#cores ??= usableCores(this.#libc);
    return this.#cores;
  }

  onRefusal(listener: (text: string) => void): void {
    this.#listener = listener;
  }

  /** Returns the pid. */
  spawn(request: SpawnRequest): number {
    const { confinement, run } = request;
    if (!confinement) return spawnProcess(this.#libc, request);
    const { caps, priority, cores } = confinement;
    if (!priority && !cores && caps.handles === undefined && typeof this.#find() === "string")
      return spawnProcess(this.#libc, request);
    return spawnGated(
      this.#libc,
      request,
      caps.handles && Math.min(caps.handles, this.#mostHandles()),
      (pid) => {
        this.#place(run, [pid], confinement);
        if (priority)
          this.#attempt("may not give every child its priority, so some keep Heartwood's own", () =>
            setNice(pid, NICE[priority]),
          );
        if (cores)
          this.#attempt("may not set every child's affinity, so some run on any core", () =>
            setCores(this.#libc, pid, cores),
          );
      },
    );
  }

  setOverall(caps: Caps): void {
    this.#withCgroups((cgroups) => cgroups.setOverall(caps));
  }

  updateCaps(run: number, members: readonly ProcessId[], confinement: Confinement): void {
    this.#place(
      run,
      members.map(({ pid }) => pid),
      confinement,
    );
  }

  intervention(run: number): Intervention | undefined {
    const found = this.#find();
    return typeof found === "string" ? undefined : found.intervention(run);
  }

  kill(run: number): void {
    this.#withCgroups((cgroups) => cgroups.kill(run));
  }

  release(run: number): void {
    this.#withCgroups((cgroups) => cgroups.release(run));
  }

  tidy(keep: readonly number[]): void {
    this.#withCgroups((cgroups) => cgroups.tidy(keep));
  }

  exactMemory(members: readonly ProcessId[]): number {
    return exactMemory(members);
  }

  pause(_run: number, members: readonly ProcessId[]): () => void {
    return pause(this.#libc, members);
  }

  #find(): Cgroups | string {
    if (this.#found === undefined) {
      try {
        const delegation = findDelegation(this.#libc, this.#prefix, (pids) => this.#strangersAmong(pids));
        this.#found = typeof delegation === "string" ? delegation : new Cgroups(delegation, this.#prefix);
      } catch (error) {
        this.#found = `its cgroup cannot be read: ${messageOf(error)}`;
      }
    }
    return this.#found;
  }

  /**
   * The pids that have nothing to do with this instance. Our ancestors, such as the launcher and `npm start`, count
   * as ours.
   */
  #strangersAmong(pids: number[]): number[] {
    const family = [...treeOf(process.pid), ...[...this.#families.marked().values()].flat()];
    const ours = new Set(family.map(({ pid }) => pid));
    for (let stat = statOf(process.pid); stat; stat = statOf(stat.parent)) ours.add(stat.pid);
    // A process in another pid namespace is listed as 0.
    return pids.filter((pid) => !ours.has(pid) && (pid === 0 || statOf(pid)?.dead === false));
  }

  #place(run: number, pids: readonly number[], confinement: Confinement): void {
    const found = this.#find();
    if (typeof found === "string" || this.#withCgroups((cgroups) => cgroups.place(run, pids, confinement)))
      return;
    // If not even the first run could be placed, the subtree is unusable. Giving it up lets CPU limits fall back to
    // pausing.
    if (!found.isEmpty) return;
    this.tidy([]);
    [this.#found, this.#abilities] = [`the cgroup ${found.delegation.root} cannot be arranged`, undefined];
  }

  #withCgroups(act: (cgroups: Cgroups) => void): boolean {
    const found = this.#find();
    return (
      typeof found !== "string" &&
      this.#attempt("was refused a change to its cgroups, so some limits rest on sampling", () => act(found))
    );
  }

  #attempt(refusal: string, act: () => void): boolean {
    try {
      act();
      return true;
    } catch (error) {
      // Node.js's own SystemError keeps the system's code one level down.
      const code = (error as { info?: { code?: string } }).info?.code ?? codeOf(error);
      this.#listener(`${refusal} (${code ?? messageOf(error)})`);
      return false;
    }
  }

  #mostHandles(): number {
    return Number(ownLimit(this.#libc, RLIMIT_NOFILE)[1]);
  }
}
