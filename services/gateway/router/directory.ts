import { timestampNow } from "@bufbuild/protobuf/wkt";
import {
  type Child,
  ChildKind,
  ChildState,
  EventKind,
  Role,
  SupervisorService,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { coalesce } from "../../../lib/async/coalesce.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { sleep } from "../../../lib/async/wait.ts";
import { allItems } from "../../../lib/client/paging.ts";
import type { Client } from "../../../lib/rpc/client.ts";
import { MAX_PAGE_SIZE } from "../../../lib/rpc/paging.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { TreeProcess } from "../core/mailboxes.ts";

/** A sender may be waiting for the listing. */
const LIST_DEADLINE_MS = 2000;
/** Gathers a burst of events into one listing, and keeps that out of the way of a restart. */
const SETTLE_MS = 250;
/** The wait is also this many times what the last listing took, so that a large tree is listed less often. */
const REST_FACTOR = 10;
const LONGEST_REST_MS = 5000;

const ALIVE = [ChildState.STARTING, ChildState.RUNNING, ChildState.STOPPING];
const OWN_ROLES = [Role.SERVICE, Role.SUPERVISOR_SERVICE];

function processesOf(children: readonly Child[]): TreeProcess[] {
  return children
    .filter(({ kind, role }) => kind === ChildKind.PROCESS && !OWN_ROLES.includes(role))
    .map(({ path, run, pid, state, startsFirst }) => ({
      path,
      run,
      startsFirst,
      ended: pid === 0 && !ALIVE.includes(state),
    }));
}

/** `asked` is undefined for a listing of the whole tree. */
type OnListing = (processes: TreeProcess[], asked: readonly string[] | undefined) => void;

/**
 * Keeps the router told of the names in the tree. It lists only the paths that have changed, where it knows which those
 * are. While the supervisor is away, what was listed last stands.
 */
export class Directory {
  readonly #supervisor: Client<typeof SupervisorService>;
  readonly #onListing: OnListing;
  readonly #changed = new Notifier();
  /** What the next listing must cover. */
  #outdated: Set<string> | "all" = new Set();
  #everListed = false;
  readonly #listOutdated = coalesce(() => this.#list());

  constructor(service: Service, onListing: OnListing) {
    this.#supervisor = service.peer("supervisor").client(SupervisorService);
    this.#onListing = onListing;
    // A process leaves the tree with no event of its own.
    service.authority.onRemoved = (paths) => {
      for (const path of paths) this.outdate(path);
    };
    service.keepOpen("the tree's events", async (signal) => {
      const options = { signal, onOpen: () => void this.refresh() };
      for await (const { events } of this.#supervisor.watchEvents({ since: timestampNow() }, options)) {
        // A notice that is about no run, such as that of a reload, may bear on any child.
        for (const { kind, path, run } of events)
          this.outdate(kind === EventKind.NOTICE && run === 0 ? undefined : path);
      }
    });
    void this.#follow(service.signal);
  }

  /** Whether the whole tree has ever been listed. */
  get everListed(): boolean {
    return this.#everListed;
  }

  /** Resolves after a listing of the path, or else of the whole tree, that began after this call has ended, well or not. */
  refresh(path?: string): Promise<void> {
    this.#add(this.#everListed ? path : undefined);
    return this.#listOutdated();
  }

  /** Has the path, or else the whole tree, listed soon. */
  outdate(path?: string): void {
    this.#add(path);
    this.#changed.notify();
  }

  #add(path: string | undefined): void {
    if (this.#outdated === "all") return;
    if (path === undefined || this.#outdated.add(path).size > MAX_PAGE_SIZE) this.#outdated = "all";
  }

  get #isOutdated(): boolean {
    return this.#outdated === "all" || this.#outdated.size > 0;
  }

  async #follow(signal: AbortSignal): Promise<void> {
    let tookMs = 0;
    while (await this.#changed.until(() => this.#isOutdated, signal)) {
      await sleep(Math.min(Math.max(SETTLE_MS, REST_FACTOR * tookMs), LONGEST_REST_MS), signal);
      if (signal.aborted) return;
      const startedAtMs = performance.now();
      await this.#listOutdated();
      tookMs = performance.now() - startedAtMs;
    }
  }

  async #list(): Promise<void> {
    if (!this.#isOutdated) return;
    const onlyPaths = this.#outdated === "all" ? undefined : [...this.#outdated];
    this.#outdated = new Set();
    const children = await allItems("children", (pageToken) =>
      this.#supervisor.listChildren(
        { pageToken, onlyPaths, noMeasure: true },
        { deadlineMs: LIST_DEADLINE_MS },
      ),
    ).catch(() => undefined);
    if (!children) {
      for (const path of onlyPaths ?? [undefined]) this.outdate(path);
      return;
    }
    this.#everListed ||= onlyPaths === undefined;
    this.#onListing(processesOf(children), onlyPaths);
  }
}
