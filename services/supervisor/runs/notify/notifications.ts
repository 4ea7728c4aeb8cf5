import { attempt, messageOf } from "../../../../lib/errors.ts";
import type { StateFolder } from "../../../../lib/instance/state-folder.ts";
import type { Datagram, DatagramReader } from "../../../../lib/os/datagrams.ts";
import type { Datagrams, ProcessHost, SpawnRequest, User } from "../../../../lib/os/os.ts";
import type { Recipe } from "../../config/recipes.ts";
import type { Driver } from "../../state/driver.ts";
import type { Journal } from "../../state/journal.ts";
import type { Event } from "../core/machine.ts";
import type { DescriptorStore } from "../descriptor-store.ts";
import type { RunRecord } from "../record.ts";
import { afterMessage, MAX_MESSAGE_BYTES, type Message, parseMessage } from "./core/message.ts";
import { heartbeatOf } from "./core/watchdog.ts";
import {
  bindSocket,
  isSocketThere,
  newSocketPath,
  removeSocket,
  removeSocketsExcept,
} from "./socket-files.ts";

const PREFIX = "notify/";

/** What a run does with its messages. */
export interface NotifyingRun {
  readonly id: number;
  readonly path: string;
  readonly recipe: Recipe;
  readonly record: RunRecord;
  send(event: Event): void;
  save(change: Pick<RunRecord, "notified" | "notifySocket">): void;
  /** False if no member of its family has that pid. */
  takeAsMain(pid: number): boolean;
}

/** A heartbeat that the collector has yet to be given. */
export interface Beat {
  readonly path: string;
  readonly run: number;
  /** The silence that it has asked for, or 0. */
  readonly busyMs: number;
}

type Complaint = "stranger" | "main_pid" | "no_socket";

interface Listener {
  readonly run: NotifyingRun;
  readonly socketPath: string;
  reader?: DatagramReader;
  /** The users that the run's processes are known to run as. */
  readonly uids: Set<number>;
  /** What the journal has been told already, so that a run cannot flood it. */
  readonly told: Set<Complaint>;
}

interface NotifyDeps {
  readonly host: ProcessHost;
  readonly instance: { readonly folder: StateFolder };
  readonly descriptors: DescriptorStore;
  readonly driver: Driver;
  readonly journal: Journal;
}

/**
 * Serves systemd's notify protocol to each run that has `ready: notify`. Its socket is in the descriptor store, so a
 * message that is sent while there is no supervisor waits there for the next.
 */
export class Notifications {
  /** Called when a run has sent a heartbeat, or has changed its timeout. */
  onHeartbeat = (_path: string): void => {};
  readonly #deps: NotifyDeps;
  readonly #listeners = new Map<number, Listener>();
  readonly #beats = new Map<number, Beat>();

  constructor(deps: NotifyDeps) {
    this.#deps = deps;
  }

  /** Makes the run's socket if it is to have one, and returns the request with the variables that name it. */
  handTo(request: SpawnRequest, run: NotifyingRun): SpawnRequest {
    const { host, instance } = this.#deps;
    const { ready, heartbeat, command, listen } = run.recipe.program;
    if (ready.kind !== "notify") return request;
    const { datagrams } = host;
    if (!datagrams) throw new Error("`ready: notify` does not work on Windows");
    try {
      run.save({ notifySocket: newSocketPath(instance.folder, run.id) });
      this.#bind(this.#add(run), datagrams, request.user);
    } catch (error) {
      throw new Error(`its notify socket cannot be made: ${messageOf(error)}`);
    }
    const env = { ...request.env, NOTIFY_SOCKET: run.record.notifySocket ?? "" };
    if (!heartbeat?.timeoutMs) return { ...request, env };
    const watched = { ...env, WATCHDOG_USEC: String(Math.round(heartbeat.timeoutMs * 1000)) };
    // WATCHDOG_PID has to be the program's pid, and not a shell's. With `listen`, that has been seen to.
    const replacing = typeof command === "string" && !listen?.length && host.sockets?.shellCommand(command);
    return datagrams.withOwnPid(
      { ...request, argv: replacing || request.argv, env: watched },
      "WATCHDOG_PID",
    );
  }

  /** Listens again to a run of the last supervisor, if its socket has been kept. */
  adopt(run: NotifyingRun): void {
    if (run.record.notifySocket === undefined) return;
    const listener = this.#add(run);
    const fd = this.#deps.descriptors.get(PREFIX + run.id);
    if (fd !== undefined) this.#read(listener, fd);
  }

  /** Call it once an adopted run is known to be alive. */
  resume(run: NotifyingRun): void {
    const listener = this.#listeners.get(run.id);
    if (!listener) return;
    if (run.record.notified?.isStopping) this.#onStopping(run);
    if (!listener.reader) this.#renew(listener, "was closed when Heartwood's processes all ended");
  }

  /** Call it once the runs have been adopted. It closes the sockets of all the others. */
  closeUnused(): void {
    const { descriptors, host, instance } = this.#deps;
    for (const name of descriptors.names(PREFIX))
      if (!this.#listeners.has(Number(name.slice(PREFIX.length)))) descriptors.remove(name);
    const kept = new Set([...this.#listeners.values()].map(({ socketPath }) => socketPath));
    if (host.datagrams) removeSocketsExcept(instance.folder, kept);
  }

  /** Acts on all that the run has sent so far. */
  drain(run: number): void {
    this.#listeners.get(run)?.reader?.drain();
  }

  close(run: number): void {
    const listener = this.#listeners.get(run);
    if (!listener) return;
    this.#listeners.delete(run);
    this.#beats.delete(run);
    listener.reader?.stop();
    this.#deps.descriptors.remove(PREFIX + run);
    removeSocket(listener.socketPath);
  }

  get isIdle(): boolean {
    return this.#listeners.size === 0;
  }

  /** Call it at each tick. */
  repair(): void {
    for (const listener of this.#listeners.values())
      if (!listener.reader || !isSocketThere(listener.socketPath)) this.#renew(listener, "was removed");
  }

  /** The latest heartbeat of each run that has sent one since the last call. */
  takeBeats(): Beat[] {
    const beats = [...this.#beats.values()];
    this.#beats.clear();
    return beats;
  }

  #add(run: NotifyingRun): Listener {
    const socketPath = run.record.notifySocket ?? "";
    const listener: Listener = {
      run,
      socketPath,
      uids: new Set([0, process.geteuid?.() ?? 0]),
      told: new Set(),
    };
    this.#listeners.set(run.id, listener);
    return listener;
  }

  #bind(listener: Listener, datagrams: Datagrams, user: User | undefined): void {
    const fd = bindSocket(datagrams, listener.socketPath, user);
    listener.reader?.drain();
    listener.reader?.stop();
    listener.reader = undefined;
    this.#deps.descriptors.put(PREFIX + listener.run.id, fd);
    this.#read(listener, fd);
  }

  #read(listener: Listener, fd: number): void {
    listener.reader = this.#deps.host.datagrams?.read(fd, MAX_MESSAGE_BYTES, (datagram) => {
      if (this.#isFromRun(listener, datagram))
        this.#onMessage(listener, parseMessage(datagram.bytes.toString()));
    });
  }

  #renew(listener: Listener, what: string): void {
    const { host, journal } = this.#deps;
    const { path, recipe } = listener.run;
    const { user } = recipe.program;
    try {
      if (host.datagrams)
        this.#bind(listener, host.datagrams, user === null ? undefined : host.findUser(user));
      journal.notice(`has a new notify socket, as the last ${what}; what it sent in between is lost`, path);
      listener.told.delete("no_socket");
    } catch (error) {
      this.#tell(
        listener,
        "no_socket",
        `cannot be heard: its notify socket ${what}, and ${messageOf(error)}`,
      );
    }
  }

  #isFromRun(listener: Listener, { sender }: Datagram): boolean {
    const { run, uids } = listener;
    const { user } = run.recipe.program;
    if (!sender || uids.has(sender.uid)) return true;
    const { host } = this.#deps;
    const isMember = (): boolean =>
      host
        .families([run.record])
        .get(run.id)
        ?.some(({ pid }) => pid === sender.pid) ?? false;
    if ((user !== null && attempt(() => host.findUser(user).uid) === sender.uid) || isMember())
      uids.add(sender.uid);
    else
      this.#tell(
        listener,
        "stranger",
        `had a notify message from pid ${sender.pid}, which is not in its family; it was ignored`,
      );
    return uids.has(sender.uid);
  }

  #onMessage(listener: Listener, message: Message): void {
    const { driver } = this.#deps;
    const { run } = listener;
    const { id, path } = run;
    const { mainPid, extendMs } = message;
    if (mainPid !== undefined && !run.takeAsMain(mainPid))
      this.#tell(
        listener,
        "main_pid",
        `sent MAINPID=${mainPid}, which is not in its family; that was ignored`,
      );

    const before = run.record.notified ?? {};
    const notified = afterMessage(before, message);
    if (notified !== before) run.save({ notified });
    // It is posted now, so that the tree hears of it before any exit that follows.
    if (notified.isReady && !before.isReady && run.record.awaitedPidFile === null)
      driver.post({ type: "ready", path, run: id });
    if (notified.isStopping && !before.isStopping) this.#onStopping(run);

    if (extendMs !== undefined) {
      run.send({ type: "extend_stop", byMs: extendMs });
      if (!notified.isReady) driver.post({ type: "extended", path, run: id, byMs: extendMs });
    }
    if (message.isTrigger) {
      const fault = { kind: "unhealthy", problem: "it sent WATCHDOG=trigger" } as const;
      driver.post({ type: "faulted", path, run: id, fault });
    }
    // As under systemd, more time that is asked for while it runs puts off its watchdog.
    const busyMs = before.isReady ? extendMs : undefined;
    if (!message.isHeartbeat && busyMs === undefined && message.watchdogMs === undefined) return;
    if (heartbeatOf(run.recipe.program, notified))
      this.#beats.set(id, { path, run: id, busyMs: busyMs ?? 0 });
    this.onHeartbeat(path);
  }

  #onStopping(run: NotifyingRun): void {
    run.send({ type: "stopping_itself" });
    this.#deps.driver.post({ type: "stopping", path: run.path, run: run.id });
  }

  #tell({ run, told }: Listener, kind: Complaint, text: string): void {
    if (!told.has(kind)) this.#deps.journal.notice(text, run.path);
    told.add(kind);
  }
}
