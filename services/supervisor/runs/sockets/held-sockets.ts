import { existsSync } from "node:fs";
import { describeAddress, overlap, socketAddressOf } from "../../../../lib/config/listen.ts";
import { attempt, codeOf } from "../../../../lib/errors.ts";
import type { ProcessHost, Sockets, SpawnRequest } from "../../../../lib/os/os.ts";
import type { SocketAddress } from "../../../../lib/os/sockets.ts";
import type { Recipe } from "../../config/recipes.ts";
import type { TreeReader } from "../../state/driver.ts";
import type { DescriptorStore } from "../descriptor-store.ts";
import type { RunRecord } from "../record.ts";
import { isComingBack } from "./core/wanted.ts";
import { describeBindError, type SocketFault } from "./core/wording.ts";
import { handOver, holdPreload } from "./hand-over.ts";
import { QueueWatch } from "./queue-watch.ts";
import type { ServiceSockets } from "./service-sockets.ts";

const PREFIX = "listen ";
const SAMPLE_MS = 250;

export interface HeldSocket {
  /** Its address, as text. */
  readonly name: string;
  readonly address: SocketAddress;
  readonly fd: number;
  readonly queue: QueueWatch;
}

interface SocketsDeps {
  readonly host: ProcessHost;
  readonly driver: TreeReader;
  readonly descriptors: DescriptorStore;
  readonly serviceSockets: ServiceSockets;
  readonly recipeOf: (path: string) => Recipe | undefined;
}

export function addressesOf({ folder, program }: Recipe): SocketAddress[] {
  // A run that an earlier version stored has no `listen`.
  return (program.listen ?? []).map((text) => socketAddressOf(folder, text));
}

export function namesOf(recipe: Recipe): string[] {
  return addressesOf(recipe).map(describeAddress);
}

/** Binds the sockets of `listen` when a run first needs them, and holds them until no child is on its way back. */
export class HeldSockets {
  readonly #deps: SocketsDeps;
  readonly #held = new Map<string, HeldSocket>();
  /** The runs that have sockets, by id. */
  readonly #users = new Map<number, { readonly path: string; readonly names: readonly string[] }>();
  #sampler: NodeJS.Timeout | undefined;
  readonly #preload = holdPreload();

  constructor(deps: SocketsDeps) {
    this.#deps = deps;
    for (const key of deps.descriptors.names(PREFIX))
      this.#note(socketAddressOf("/", key.slice(PREFIX.length)));
  }

  get all(): HeldSocket[] {
    return [...this.#held.values()];
  }

  of(recipe: Recipe): HeldSocket[] {
    return namesOf(recipe).flatMap((name) => this.#held.get(name) ?? []);
  }

  /** How many runs have one of this run's sockets, itself among them. */
  sharersOf(run: number): number {
    const own = this.#users.get(run)?.names ?? [];
    return [...this.#users.values()].filter(({ names }) => names.some((name) => own.includes(name))).length;
  }

  isShared(run: number): boolean {
    return this.sharersOf(run) > 1;
  }

  /** The request that gives the run its sockets. Throws, with the cause, if one cannot be bound. */
  handTo(request: SpawnRequest, recipe: Recipe): SpawnRequest {
    const addresses = addressesOf(recipe);
    if (addresses.length === 0) return this.#deps.serviceSockets.handTo(request, recipe.path);
    const held = addresses.map((address) => this.#acquire(address));
    this.#users.set(request.run, { path: recipe.path, names: held.map(({ name }) => name) });
    return handOver(this.#system, this.#preload, request, recipe, held);
  }

  /** If the launcher died with the last supervisor, only the run still has its sockets. They are copied from it. */
  adopt(record: RunRecord): void {
    const { host, descriptors } = this.#deps;
    const { run, recipe } = record;
    const addresses = addressesOf(recipe);
    if (addresses.length === 0) return;
    this.#users.set(run, { path: recipe.path, names: namesOf(recipe) });
    for (const address of addresses.filter((each) => !this.#held.has(describeAddress(each))))
      attempt(() => {
        const fd = this.#system.inspector?.copyFrom(host.families([record]).get(run) ?? [], address);
        if (fd === undefined) return;
        descriptors.put(PREFIX + describeAddress(address), fd);
        this.#note(address);
      });
  }

  onEnd(run: number): void {
    this.#users.delete(run);
  }

  /** Releases the sockets that nobody is going to accept on. Call it after each step, before that step's spawns. */
  tidy(): void {
    if (this.#held.size === 0) return;
    const { driver, recipeOf } = this.#deps;
    const unused = new Map(this.#held);
    for (const { names } of this.#users.values()) for (const name of names) unused.delete(name);
    for (const node of driver.tree.nodes.values()) {
      if (unused.size === 0) return;
      const recipe = node.spec.kind === "process" ? recipeOf(node.spec.path) : undefined;
      const names = recipe ? namesOf(recipe).filter((name) => unused.has(name)) : [];
      if (names.length > 0 && isComingBack(driver.tree, node)) for (const name of names) unused.delete(name);
    }
    for (const socket of unused.values()) this.#release(socket);
  }

  releaseAll(): void {
    for (const socket of this.all) this.#release(socket);
  }

  /** The addresses of the child at this path, as text. `run` is its live run, if it has one. */
  namesAt(path: string, run = 0): readonly string[] {
    const recipe = this.#deps.recipeOf(path);
    return this.#users.get(run)?.names ?? (recipe ? namesOf(recipe) : []);
  }

  /** Whether any child has sockets. Without them there can be no fault. */
  get isInUse(): boolean {
    return this.#held.size > 0 || this.#users.size > 0;
  }

  /** What is wrong with the sockets of the child at this path. */
  faultAt(path: string, run?: number): SocketFault | undefined {
    if (!this.isInUse) return undefined;
    const faults = this.namesAt(path, run).flatMap((name): SocketFault[] => {
      const socket = this.#held.get(name);
      if (!socket) return run !== undefined && this.#users.has(run) ? [{ name, kind: "lost" }] : [];
      if (isFileRemoved(socket.address)) return [{ name, kind: "file_removed" }];
      const waitedMs = socket.queue.stalledMs(this.#deps.driver.clock.nowMs());
      return waitedMs === undefined ? [] : [{ name, kind: "stalled", waitedMs }];
    });
    return faults.find(({ kind }) => kind !== "lost") ?? faults[0];
  }

  get #system(): Sockets {
    const { sockets } = this.#deps.host;
    if (!sockets) throw new Error("`listen` does not work on this system");
    return sockets;
  }

  #acquire(address: SocketAddress): HeldSocket {
    const name = describeAddress(address);
    const known = this.#held.get(name);
    try {
      if (known && !isFileRemoved(address)) {
        this.#system.renew(known.fd);
        return known;
      }
      // A roll to another host on the same port needs both sockets for a while.
      const beside = this.all.filter((other) => other !== known && overlap(other.address, address));
      this.#deps.descriptors.put(
        PREFIX + name,
        this.#system.listen(
          address,
          beside.map(({ fd }) => fd),
        ),
      );
    } catch (error) {
      const code = codeOf(error);
      if (code === undefined) throw error;
      const holder = known ? undefined : [...this.#users.values()].find(({ names }) => names.includes(name));
      throw new Error(
        holder
          ? `only ${holder.path} still has the socket at ${name}; stop it, so that Heartwood can bind it again`
          : describeBindError(name, code),
      );
    }
    return this.#note(address);
  }

  #note(address: SocketAddress): HeldSocket {
    const { descriptors, driver } = this.#deps;
    const name = describeAddress(address);
    const socket = {
      name,
      address,
      fd: descriptors.get(PREFIX + name) ?? -1,
      queue: new QueueWatch(address),
    };
    this.#held.get(name)?.queue.close();
    this.#held.set(name, socket);
    this.#sampler ??= setInterval(() => {
      for (const { fd, queue } of this.#held.values())
        queue.sample(this.#system.hasWaiting(fd), driver.clock.nowMs());
    }, SAMPLE_MS).unref();
    return socket;
  }

  #release({ name, address, fd, queue }: HeldSocket): void {
    queue.close();
    this.#system.refuse(fd, address);
    this.#deps.descriptors.remove(PREFIX + name);
    this.#held.delete(name);
    if (this.#held.size > 0) return;
    clearInterval(this.#sampler);
    this.#sampler = undefined;
  }
}

export function isFileRemoved(address: SocketAddress): boolean {
  return "path" in address && !existsSync(address.path);
}
