import type { FamilyHead, ProcessId } from "../os.ts";
import type { FreeBsdMarks } from "./freebsd-mark.ts";
import { keyOf, kinship, markIn } from "./kinship.ts";
import { type Listed, listAll, listWithEnvironment } from "./ps.ts";

/** A listing is trusted for this long. No system hands a pid out again so soon. */
const FRESH_MS = 100;
const PIDS_IN_ONE_CALL = 500;

/** Finds a run's descendants by their parents, process groups and marks, and remembers them from look to look. */
export class Families {
  readonly #folderId: string;
  readonly #limitMarks: FreeBsdMarks | undefined;
  /** The run of each known member, by `keyOf`. */
  #known = new Map<string, number>();
  /** The processes whose environment has been read, by `keyOf`. */
  #examined = new Set<string>();
  /** The run that began each process group, by its main pid. An entry stays for as long as the run has a member. */
  readonly #groups = new Map<number, number>();
  #rows = new Map<number, Listed>();
  #listedAtMs = Number.NEGATIVE_INFINITY;

  constructor(folderId: string, limitMarks: FreeBsdMarks | undefined) {
    this.#folderId = folderId;
    this.#limitMarks = limitMarks;
  }

  /** The variable that marks a run's processes. */
  mark(run: number): Record<string, string> {
    return run === 0 ? {} : { HEARTWOOD_MARK: `${this.#folderId}.${run}` };
  }

  note({ run, main, known = [] }: FamilyHead): void {
    if (run === 0) return;
    for (const member of [main, ...known]) this.#known.set(keyOf(member), run);
    this.#groups.set(main.pid, run);
  }

  /** The living members of every run. `justEnded` are the runs whose main process we have this moment seen end. */
  look(justEnded: readonly FamilyHead[] = []): Map<number, ProcessId[]> {
    for (const head of justEnded) this.note(head);
    const rows = this.#list();
    this.#readLimits(rows);
    this.#readEnvironments(rows);
    const evidence = { known: this.#known, groups: this.#groups, ownPid: process.pid };
    const runs = kinship(rows, { ...evidence, justEnded: new Set(justEnded.map(({ main }) => main.pid)) });
    const families = new Map<number, ProcessId[]>();
    this.#known = new Map();
    for (const { pid, startTime, dead } of rows) {
      const run = runs.get(pid);
      if (run === undefined) continue;
      this.#known.set(keyOf({ pid, startTime }), run);
      const members = families.get(run) ?? [];
      if (!dead) members.push({ pid, startTime });
      families.set(run, members);
    }
    for (const [group, run] of this.#groups) if (!families.has(run)) this.#groups.delete(group);
    return families;
  }

  /** The member's run as of the last listing, or 0 if it has none. */
  runOf(member: ProcessId): number {
    return this.#known.get(keyOf(member)) ?? 0;
  }

  /** Undefined if it has ended, or its pid has passed to another. */
  find({ pid, startTime }: ProcessId): Listed | undefined {
    if (performance.now() - this.#listedAtMs > FRESH_MS || !this.#rows.has(pid)) this.#list();
    const row = this.#rows.get(pid);
    return row?.startTime === startTime && !row.dead ? row : undefined;
  }

  #list(): Listed[] {
    const rows = listAll();
    this.#rows = new Map(rows.map((row) => [row.pid, row]));
    this.#listedAtMs = performance.now();
    return rows;
  }

  /**
   * A limit is cheap to read, so a stranger's is read again at every look. It may have been a member that we could not
   * signal, or a nested supervisor in the middle of a spawn.
   */
  #readLimits(rows: readonly Listed[]): void {
    if (!this.#limitMarks) return;
    for (const row of rows) {
      if (row.dead || row.parent === process.pid || this.#known.has(keyOf(row))) continue;
      const run = this.#limitMarks.inLimit(row.pid);
      if (run !== undefined) this.#known.set(keyOf(row), run);
    }
  }

  #readEnvironments(rows: readonly Listed[]): void {
    const examined = new Set(
      rows.map(keyOf).filter((key) => this.#examined.has(key) || this.#known.has(key)),
    );
    const pids = rows
      .filter((row) => !row.dead && row.parent !== process.pid && !examined.has(keyOf(row)))
      .map(({ pid }) => pid);
    while (pids.length > 0) {
      for (const full of listWithEnvironment(pids.splice(0, PIDS_IN_ONE_CALL))) {
        const plain = this.#rows.get(full.pid);
        // One that has become another program between the two listings is read again at the next look.
        if (plain?.startTime !== full.startTime || !full.command.includes(plain.command)) continue;
        examined.add(keyOf(full));
        const run = markIn(full.command, plain.command, this.#folderId);
        if (run !== undefined) this.#known.set(keyOf(full), run);
      }
    }
    this.#examined = examined;
  }
}
