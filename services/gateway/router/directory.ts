import { timestampNow } from "@bufbuild/protobuf/wkt";
import {
  type Child,
  ChildKind,
  ChildState,
  Role,
  SupervisorService,
} from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { coalesce } from "../../../lib/async/coalesce.ts";
import { Notifier } from "../../../lib/async/notifier.ts";
import { sleep } from "../../../lib/async/wait.ts";
import { allItems } from "../../../lib/client/paging.ts";
import type { Client } from "../../../lib/rpc/client.ts";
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

/** Keeps the router told of the names in the tree. While the supervisor is away, the last listing stands. */
export class Directory {
  readonly #supervisor: Client<typeof SupervisorService>;
  readonly #onListing: (processes: TreeProcess[]) => void;
  readonly #changed = new Notifier();
  #outdated = false;
  #everListed = false;

  /** Resolves after a listing that began after this call has ended, well or not. */
  readonly refresh = coalesce(() => this.#list());

  constructor(service: Service, onListing: (processes: TreeProcess[]) => void) {
    this.#supervisor = service.peer("supervisor").client(SupervisorService);
    this.#onListing = onListing;
    service.keepOpen("the tree's events", async (signal) => {
      const options = { signal, onOpen: () => void this.refresh() };
      for await (const _ of this.#supervisor.watchEvents({ since: timestampNow() }, options)) this.#outdate();
    });
    void this.#follow(service.signal);
  }

  get everListed(): boolean {
    return this.#everListed;
  }

  #outdate(): void {
    this.#outdated = true;
    this.#changed.notify();
  }

  async #follow(signal: AbortSignal): Promise<void> {
    let tookMs = 0;
    while (await this.#changed.until(() => this.#outdated, signal)) {
      await sleep(Math.min(Math.max(SETTLE_MS, REST_FACTOR * tookMs), LONGEST_REST_MS), signal);
      if (signal.aborted) return;
      const startedAtMs = performance.now();
      await this.refresh();
      tookMs = performance.now() - startedAtMs;
    }
  }

  async #list(): Promise<void> {
    this.#outdated = false;
    const children = await allItems("children", (pageToken) =>
      this.#supervisor.listChildren({ pageToken, noMeasure: true }, { deadlineMs: LIST_DEADLINE_MS }),
    ).catch(() => undefined);
    if (!children) return this.#outdate();
    this.#everListed = true;
    this.#onListing(processesOf(children));
  }
}
