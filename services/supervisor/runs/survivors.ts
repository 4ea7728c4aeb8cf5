import { sleep } from "../../../lib/async/wait.ts";
import type { FamilyHead, OpenFamily, ProcessHost, ProcessId } from "../../../lib/os/os.ts";
import type { Driver } from "../state/driver.ts";
import { type Store, StoredMap } from "../state/store.ts";
import { describePids } from "../tree/wording.ts";
import { FIRST_COMMAND_RUN } from "./commands.ts";
import type { Families } from "./family.ts";

const POLL_MS = 250;
/** Most polls only check that the known survivors are alive. Once in this many, the whole family is searched for. */
const POLLS_PER_SEARCH = 40;
/** Bounds the entries for probes and stop commands, since a probe can leave a new survivor each time that it runs. */
const MAX_COMMAND_ENTRIES = 100;

/** What one run, probe or stop command has left. */
interface Entry {
  readonly path: string;
  readonly bootId: string;
  readonly folderId: string;
  readonly head: FamilyHead & { readonly known: readonly ProcessId[] };
}

export interface SurvivorsAt {
  readonly path: string;
  /** The rest of a sentence that begins with the path. */
  readonly text: string;
}

interface SurvivorDeps {
  readonly host: ProcessHost;
  readonly families: Families;
  readonly driver: Driver;
  readonly store: Store;
  readonly instance: { readonly folder: { readonly id: string } };
  readonly notice: (path: string, text: string) => void;
}

/**
 * The processes that ended runs have left and that cannot be killed. Until they are gone, the tree starts nothing
 * at their path. They outlast their child's removal, this supervisor and a `down`, so they are stored by themselves.
 */
export class Survivors {
  readonly #deps: SurvivorDeps;
  readonly #stored: StoredMap<Entry>;
  /** By run. */
  readonly #entries = new Map<number, Entry>();

  constructor(deps: SurvivorDeps) {
    this.#deps = deps;
    this.#stored = new StoredMap(deps.store, "survivors");
  }

  get families(): OpenFamily[] {
    return [...this.#entries.values()].map(({ head }) => ({ ...head, outputs: [] }));
  }

  /** One for each path that has any. */
  get list(): SurvivorsAt[] {
    const { host } = this.#deps;
    return [...this.#byPath(() => true)].flatMap(([path, members]) => {
      const living = members.filter((member) => host.isAlive(member));
      return living.length > 0 ? [{ path, text: this.describe(living) }] : [];
    });
  }

  get living(): ProcessId[] {
    return this.families
      .flatMap(({ known = [] }) => known)
      .filter((member) => this.#deps.host.isAlive(member));
  }

  /** Names the processes and says why they cannot be killed, as the rest of a sentence that begins with a path. */
  describe(members: readonly ProcessId[]): string {
    const { host } = this.#deps;
    const refusing = new Set(members.filter((member) => host.refusesSignals?.(member)).map(({ pid }) => pid));
    const lasting = members.map(({ pid }) => pid).filter((pid) => !refusing.has(pid));
    return `has left ${[
      ...(refusing.size > 0 ? [`${describePids([...refusing])}, which Heartwood may not signal`] : []),
      ...(lasting.length > 0 ? [`${describePids(lasting)}, which SIGKILL has not ended`] : []),
    ].join(", and ")}`;
  }

  /** Takes over those that the last supervisor knew. Call `resume` to find out which are still there. */
  load(): void {
    const { host, instance } = this.#deps;
    for (const [key, entry] of this.#stored.rows) {
      const isOurs = entry.bootId === host.bootId && entry.folderId === instance.folder.id;
      if (isOurs) this.#entries.set(entry.head.run, entry);
      else this.#stored.set(key, undefined);
    }
  }

  /** Tries once more to kill those that were loaded, as we may have more rights now, and watches the rest. */
  async resume(): Promise<void> {
    const runs = [...this.#entries.keys()];
    await Promise.all(runs.map((run) => this.#search(run)));
    for (const run of runs) void this.#watch(run);
  }

  has(run: number): boolean {
    return this.#entries.has(run);
  }

  add(path: string, { run, main, firstStartTime }: FamilyHead, known: readonly ProcessId[]): void {
    const { host, instance, notice } = this.#deps;
    if (run >= FIRST_COMMAND_RUN && this.#entries.size >= MAX_COMMAND_ENTRIES) return;
    const isWatched = this.has(run);
    const head = { run, main, firstStartTime, isMainLongGone: true, known };
    this.#set(run, { path, bootId: host.bootId, folderId: instance.folder.id, head });
    notice(path, this.describe(known));
    if (!isWatched) void this.#watch(run);
  }

  async #watch(run: number): Promise<void> {
    for (let polls = 1; this.has(run); polls++) {
      await sleep(POLL_MS);
      const allLive = this.#entries.get(run)?.head.known.every((member) => this.#deps.host.isAlive(member));
      if (!allLive || polls % POLLS_PER_SEARCH === 0) await this.#search(run);
    }
  }

  async #search(run: number): Promise<void> {
    const entry = this.#entries.get(run);
    if (!entry) return;
    const known = await this.#deps.families.kill(entry.head, 0);
    this.#set(run, known.length > 0 ? { ...entry, head: { ...entry.head, known } } : undefined);
    if (known.length === 0) this.#deps.notice(entry.path, "no longer has a process that cannot be killed");
  }

  /**
   * Only the survivors of a child's own run are stored and reported to the tree. Those of a probe or a stop command
   * are not a second copy of the child, and the next supervisor reuses their run ids.
   */
  #set(run: number, entry: Entry | undefined): void {
    if (entry) this.#entries.set(run, entry);
    else this.#entries.delete(run);
    if (run >= FIRST_COMMAND_RUN) return;
    this.#stored.set(String(run), entry);
    const ofRuns = [...this.#byPath((each) => each < FIRST_COMMAND_RUN)];
    const survivors = new Map(ofRuns.map(([path, members]) => [path, members.map(({ pid }) => pid)]));
    this.#deps.driver.post({ type: "survivors", survivors });
  }

  #byPath(isWanted: (run: number) => boolean): Map<string, ProcessId[]> {
    const byPath = new Map<string, ProcessId[]>();
    for (const [run, { path, head }] of this.#entries)
      if (isWanted(run)) byPath.set(path, [...(byPath.get(path) ?? []), ...head.known]);
    return byPath;
  }
}
