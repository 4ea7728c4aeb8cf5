import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { sleep } from "../../../lib/async/wait.ts";
import { messageOf } from "../../../lib/errors.ts";
import { serviceCommand, thisInstallation } from "../../../lib/instance/installation.ts";
import {
  CHANNEL_FD,
  type FromSupervisor,
  JsonChannel,
  type LauncherArgs,
  type SupervisorArgs,
  type ToSupervisor,
} from "../../../lib/instance/launcher-protocol.ts";
import { usableNodePath } from "../../../lib/os/node.ts";
import type { ProcessHost } from "../../../lib/os/os.ts";

/** Keeps a launcher that dies as it starts from being restarted in a tight loop. */
const SHORTEST_LIFE_MS = 1000;
const STDERR = 2;

export type LauncherNews =
  ToSupervisor | { readonly type: "lost" } | { readonly type: "replaced"; readonly text: string };

/** The supervisor's end of its channel to the launcher. It starts a detached launcher again if that dies. */
export class Launcher {
  pid: number;
  readonly #args: SupervisorArgs;
  readonly #host: ProcessHost;
  readonly #lock: { readonly lockFd: number };
  readonly #queueFds: readonly number[];
  #channel: JsonChannel<ToSupervisor, FromSupervisor>;
  #queued: LauncherNews[] = [];
  #onNews = (news: LauncherNews): void => void this.#queued.push(news);
  #leaving = false;
  #spawnedAtMs = Number.NEGATIVE_INFINITY;

  constructor(
    orders: SupervisorArgs,
    host: ProcessHost,
    lock: { readonly lockFd: number },
    queueFds: readonly number[],
  ) {
    this.#queueFds = queueFds;
    this.#lock = lock;
    this.#args = orders;
    this.#host = host;
    this.pid = orders.launcherPid;
    this.#channel = this.#connect(CHANNEL_FD);
    this.#announceChildren();
    for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => this.onSignal(signal));
  }

  /** A signal to the supervisor, as from an init system, is treated like the same signal to the launcher. */
  onSignal(signal: string): void {
    this.#onNews({ type: "shutdown", signal });
  }

  /** Delivers what has come so far, and all that comes later. */
  listen(onNews: (news: LauncherNews) => void): void {
    this.#onNews = onNews;
    for (const news of this.#queued.splice(0)) onNews(news);
  }

  tell(message: FromSupervisor): void {
    if (message.type !== "alive" || !this.#channel.backedUp) void this.#channel.send(message);
  }

  /** Sends the supervisor's last message. The launcher is not replaced after this. */
  async leave(message: FromSupervisor): Promise<void> {
    this.#leaving = true;
    await Promise.race([this.#channel.send(message), sleep(SHORTEST_LIFE_MS)]);
  }

  #connect(fd: number): JsonChannel<ToSupervisor, FromSupervisor> {
    const channel = new JsonChannel<ToSupervisor, FromSupervisor>(new Socket({ fd }), (message) =>
      this.#onNews(message),
    );
    void channel.closed.then(() => (this.#args.detached ? this.#replace() : this.#onNews({ type: "lost" })));
    return channel;
  }

  async #replace(): Promise<void> {
    await sleep(Math.max(this.#spawnedAtMs + SHORTEST_LIFE_MS - performance.now(), 0));
    if (this.#leaving) return;
    this.#spawnedAtMs = performance.now();
    const orders: LauncherArgs = {
      stateDir: this.#args.stateDir,
      supervisorPid: process.pid,
      hasQueue: this.#queueFds.length > 0,
    };
    const [node = "", ...args] = serviceCommand(thisInstallation(), "launcher");
    const argv = [usableNodePath(node), ...args, JSON.stringify(orders)];
    const [ours, theirs] = this.#host.socketPair();
    let text: string;
    try {
      const stdio = [null, STDERR, STDERR, this.#lock.lockFd, theirs, ...this.#queueFds];
      this.pid = this.#host.spawn(
        { run: 0, argv, cwd: "/", env: process.env as Record<string, string>, stdio },
        () => {},
      ).pid;
      text = `the launcher had ended, and was started again as pid ${this.pid}`;
    } catch (error) {
      text = `the launcher has ended, and cannot be started again: ${messageOf(error)}`;
    }
    this.#onNews({ type: "replaced", text });
    closeSync(theirs);
    this.#host.shareWith?.({ pid: this.pid, channelFd: ours });
    this.#channel = this.#connect(ours);
    this.#announceChildren();
  }

  #announceChildren(): void {
    this.#host.announceTo?.((main) => this.tell({ type: "watch", main }));
  }
}
