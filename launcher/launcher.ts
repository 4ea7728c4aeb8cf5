import { spawn } from "node:child_process";
import { closeSync, existsSync, openSync, statSync, truncateSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { deferred, sleep } from "../lib/async/wait.ts";
import { attempt, messageOf } from "../lib/errors.ts";
import { FolderRestorer } from "../lib/instance/folder-restorer.ts";
import { type Installation, serviceCommand, thisInstallation } from "../lib/instance/installation.ts";
import {
  CHANNEL_FD,
  CHANNEL_STDIO,
  type FromSupervisor,
  JsonChannel,
  type LauncherArgs,
  type Mode,
  type Outcome,
  STOP_FILE,
  type SupervisorArgs,
  type ToSupervisor,
} from "../lib/instance/launcher-protocol.ts";
import { recordOrphanExits } from "../lib/instance/orphan-exits.ts";
import type { StateFolder } from "../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../lib/os/load.ts";
import { usableNodePath } from "../lib/os/node.ts";
import type { InPlace, ProcessId } from "../lib/os/os.ts";
import { ExitRecorder } from "./exit-recorder.ts";
import { HeldPipes } from "./held-pipes.ts";
import { Outage } from "./outage.ts";
import { Silence } from "./silence.ts";

const SILENT_SECONDS = 15;
/** After a second Ctrl-C, a frozen supervisor is not waited for as long. */
const SILENT_SECONDS_WHEN_KILLING = 3;
const STOP_FILE_POLL_MS = 1000;
const RETRY_MS = { first: 100, last: 5000 } as const;
const STEADY_MS = 5000;
/** One Ctrl-C can come twice: from the terminal, and from a wrapper that passes it on. npm can be slow to. */
const SAME_KEYPRESS_MS = { usual: 100, underNpmStart: 1000 } as const;
const MAX_LOG_BYTES = 1024 ** 2;

export interface LauncherOptions {
  readonly folder: StateFolder;
  readonly lockFd: number;
  /** Holding these keeps the children's sockets and terminals open from one supervisor to the next. */
  readonly queueFds: readonly number[];
  readonly detached: boolean;
  readonly onMessage?: (message: FromSupervisor) => void;
}

/** A supervisor that is running. `gone` resolves, to how it ended, once it has. */
export interface RunningSupervisor {
  readonly pid: number;
  readonly socket: Duplex;
  readonly gone: Promise<string>;
}

/** Takes what a process prints when it crashes. It is emptied when it has grown large. */
export function openLauncherLog(folder: StateFolder): number | "ignore" {
  try {
    if ((statSync(folder.launcherLog, { throwIfNoEntry: false })?.size ?? 0) > MAX_LOG_BYTES)
      truncateSync(folder.launcherLog);
    return openSync(folder.launcherLog, "a", 0o600);
  } catch {
    return "ignore";
  }
}

/** Keeps the supervisor alive, and does nothing else. */
export class Launcher {
  readonly #options: LauncherOptions;
  readonly #pipes: HeldPipes;
  readonly #outage: Outage;
  readonly #restorer: FolderRestorer;
  readonly #requests: ToSupervisor[] = [];
  #channel: JsonChannel<FromSupervisor, ToSupervisor> | undefined;
  #silence: Silence | undefined;
  #childPid: number | undefined;
  #inheriting: Promise<void> | undefined;
  #exits: Promise<ExitRecorder | undefined> | undefined;
  #firstSignalAtMs = 0;
  #listened = false;

  constructor(options: LauncherOptions) {
    this.#options = options;
    this.#pipes = new HeldPipes(options.folder);
    this.#outage = new Outage(options.folder);
    this.#restorer = new FolderRestorer(options.folder, options.lockFd);
    this.#restorer.remember();
  }

  /** The first signal asks for a shutdown, and a second Ctrl-C for a kill. Returns what it asked for. */
  onSignal(signal: string): ToSupervisor["type"] | undefined {
    const first = this.#requests.length === 0;
    const echoMs = SAME_KEYPRESS_MS[process.env.npm_lifecycle_event === "start" ? "underNpmStart" : "usual"];
    const isSecondKeypress =
      signal === "SIGINT" &&
      this.#requests.length === 1 &&
      performance.now() - this.#firstSignalAtMs > echoMs;
    if (first) this.#firstSignalAtMs = performance.now();
    else if (!isSecondKeypress) return undefined;
    const request: ToSupervisor = first ? { type: "shutdown", signal } : { type: "kill" };
    this.#requests.push(request);
    void this.#channel?.send(request);
    this.#silence?.hurry();
    return request.type;
  }

  /** Has the supervisor that `run` starts kill everything at once. */
  kill(): void {
    this.#requests.push({ type: "kill" });
  }

  /** Resolves when the instance has ended, or when a detached launcher should give way to an upgraded one. */
  async run(first: Mode | RunningSupervisor): Promise<Outcome> {
    const { folder, detached } = this.#options;
    // Elsewhere that can wait until there are children, and so does not delay them.
    if (process.pid === 1) await this.#inheritOrphans();
    // After an upgrade in place, this process is the parent of children already.
    else if (!("kind" in first) && process.platform === "linux") this.#inheritOrphans().catch(() => {});
    let next = first;
    let installation = thisInstallation();
    let fallback: Installation | undefined;
    let retryMs = 0;
    this.#listened = !("kind" in first);
    for (;;) {
      const startedAtMs = performance.now();
      const givesWay = detached && fallback !== undefined;
      const inPlace = givesWay ? await this.#inPlace() : undefined;
      const ends = attempt(() => inPlace?.socketPair());
      const supervisor = "kind" in next ? this.#spawn(next, installation, ends) : next;
      const { last, how, listened, frozen } = await this.#monitor(supervisor, givesWay);
      if (last?.type === "finished") return last;
      if (last?.type === "listening") {
        if (inPlace && ends) this.#become(inPlace, installation, supervisor.pid, ends[0]);
        return { exitCode: 0, message: "" };
      }
      const problem = last?.type === "fatal" ? last.message : `the supervisor ${how}`;
      if (!this.#listened)
        return last?.type === "fatal"
          ? last
          : { exitCode: 1, message: `${problem}; see ${folder.launcherLog}` };
      const obstacle = await this.#restoreFolder();
      if (obstacle) return { exitCode: 1, message: `${problem}, and ${obstacle}` };

      this.#pipes.hold();
      (await this.#exits)?.start();
      if (last?.type === "upgrade") {
        [fallback, installation] = [installation, last.installation];
        next = { kind: "resume", because: "`upgrade` was asked for", cause: "command" };
        continue;
      }
      this.#note(problem);
      this.#outage.note(problem);
      const failedUpgrade = fallback !== undefined && !listened;
      if (fallback && failedUpgrade) installation = fallback;
      fallback = undefined;
      next = {
        kind: "resume",
        because: failedUpgrade ? `the upgrade failed: ${problem}` : `the last one ${how}`,
        cause: frozen ? "unhealthy" : "exit",
      };
      if (last?.type === "fatal" && this.#requests.length > 0) return last;
      // One that was working is replaced at once, and one that cannot even begin ever more slowly.
      const working = listened || performance.now() - startedAtMs > STEADY_MS;
      retryMs = working ? 0 : Math.min(Math.max(retryMs * 2, RETRY_MS.first), RETRY_MS.last);
      await sleep(retryMs);
    }
  }

  async #inPlace(): Promise<InPlace | undefined> {
    if (process.platform !== "linux") return undefined;
    return (await loadOperatingSystem().catch(() => undefined))?.inPlace;
  }

  /**
   * Runs the new version's launcher in this process. The children that have passed to it stay its own, so it still
   * learns how they end. If that fails, it exits, and the supervisor starts another launcher.
   */
  #become(inPlace: InPlace, installation: Installation, supervisorPid: number, channelFd: number): never {
    const { folder, queueFds } = this.#options;
    const launcherArgs: LauncherArgs = {
      stateDir: folder.path,
      supervisorPid,
      hasQueue: queueFds.length > 0,
    };
    const [node = "", ...args] = serviceCommand(installation, "launcher");
    try {
      return inPlace.exec(
        [usableNodePath(node), ...args, JSON.stringify(launcherArgs)],
        [0, 1, 2, this.#restorer.lockFd, channelFd, ...queueFds],
      );
    } catch (error) {
      console.error(`the launcher cannot run the new version in its own process: ${messageOf(error)}`);
      return process.exit(0);
    }
  }

  #inheritOrphans(): Promise<void> {
    const { folder } = this.#options;
    this.#inheriting ??= loadOperatingSystem().then((os) => {
      os.reapOrphans(
        () => [this.#childPid ?? 0, ...this.#outage.pids],
        (exits) => recordOrphanExits(folder.path, exits),
      );
    });
    return this.#inheriting;
  }

  #watch(main: ProcessId): void {
    const { folder } = this.#options;
    this.#exits ??= loadOperatingSystem().then(
      (os) => {
        const watch = os.openExitWatch?.();
        return watch && new ExitRecorder(watch, (exits) => recordOrphanExits(folder.path, exits));
      },
      // If the native code cannot be loaded, the launcher does without those exits.
      () => undefined,
    );
    void this.#exits.then((exits) => exits?.watch(main));
  }

  /** Puts back what the next supervisor needs. Says why there is to be none, if so. */
  async #restoreFolder(): Promise<string | undefined> {
    if (this.#isToldToStop) return "the launcher was told to end";
    try {
      const claim = this.#restorer.holdsLock ? "held" : this.#restorer.reclaim(await loadOperatingSystem());
      if (claim === "abandoned") return "its state folder and its config are gone";
      if (claim === "taken") return "another instance has taken its state folder";
      this.#restorer.restore();
    } catch (error) {
      this.#note(`the state folder cannot be restored: ${messageOf(error)}`);
    }
    return undefined;
  }

  get #isToldToStop(): boolean {
    return process.platform !== "linux" && existsSync(join(this.#options.folder.path, STOP_FILE));
  }

  /** `ends` are ours and the supervisor's for the channel. Without them, Node.js makes it. */
  #spawn(mode: Mode, installation: Installation, ends?: readonly [number, number]): RunningSupervisor {
    const { folder, detached, queueFds } = this.#options;
    const supervisorArgs: SupervisorArgs = {
      stateDir: folder.path,
      detached,
      launcherPid: process.pid,
      hasQueue: queueFds.length > 0,
      mode,
    };
    const [node = "", ...args] = serviceCommand(installation, "supervisor");
    const log = openLauncherLog(folder);
    // In a session of its own, and on Windows with no console, so that a terminal's Ctrl-C reaches only us.
    const child = spawn(usableNodePath(node), [...args, JSON.stringify(supervisorArgs)], {
      cwd: "/",
      detached: true,
      stdio: ["ignore", log, log, this.#restorer.lockFd, ends?.[1] ?? CHANNEL_STDIO, ...queueFds],
    });
    if (log !== "ignore") closeSync(log);
    if (ends) closeSync(ends[1]);
    this.#childPid = child.pid;
    const gone = new Promise<string>((resolve) => {
      child.once("error", (error) => resolve(`could not be started: ${error.message}`));
      child.once("exit", (code, signal) =>
        resolve(signal ? `was killed by ${signal}` : `exited with code ${code}`),
      );
    });
    const socket = ends ? new Socket({ fd: ends[0] }) : (child.stdio[CHANNEL_FD] as Duplex);
    return { pid: child.pid ?? 0, socket, gone };
  }

  /** Follows one supervisor to its end, or with `untilListening` only to its beginning. */
  async #monitor(
    supervisor: RunningSupervisor,
    untilListening: boolean,
  ): Promise<{ last?: FromSupervisor; how: string; listened: boolean; frozen: boolean }> {
    let last: FromSupervisor | undefined;
    let listened = false;
    let silentSeconds = 0;
    let frozen = false;
    const handedOver = deferred<null>();
    const kill = (): void => {
      if (frozen || supervisor.pid === 0) return;
      frozen = true;
      this.#pipes.hold();
      // Its end of the channel is still open, so the pid is still its own.
      process.kill(supervisor.pid, "SIGKILL");
    };
    const silence = new Silence((seconds) => {
      silentSeconds = seconds;
      if (seconds >= (this.#requests.length > 1 ? SILENT_SECONDS_WHEN_KILLING : SILENT_SECONDS)) kill();
    });
    this.#silence = silence;
    const channel = new JsonChannel<FromSupervisor, ToSupervisor>(supervisor.socket, (message) => {
      silence.heard();
      if (message.type === "alive") return;
      if (message.type === "watch") return this.#watch(message.main);
      if (message.type === "secret_replaced") return this.#restorer.remember();
      if (message.type === "finished" || message.type === "fatal" || message.type === "upgrade")
        last = message;
      else this.#options.onMessage?.(message);
      if (message.type !== "listening") return;
      [listened, this.#listened] = [true, true];
      this.#pipes.release();
      void this.#exits?.then((exits) => exits?.stop());
      // If the native code cannot be loaded, the launcher does without those exits.
      if (process.platform === "linux") this.#inheritOrphans().catch(() => {});
      this.#outage.end();
      this.#restorer.remember();
      if (untilListening) handedOver.resolve(null);
    });
    this.#channel = channel;
    for (const request of this.#requests) void channel.send(request);
    if (this.#requests.length > 0) silence.hurry();
    const poller =
      process.platform === "linux"
        ? undefined
        : setInterval(() => this.#isToldToStop && kill(), STOP_FILE_POLL_MS);
    const stopWatching = (): void => {
      silence.stop();
      clearInterval(poller);
    };
    const how = await Promise.race([
      channel.closed.then(stopWatching).then(() => supervisor.gone),
      handedOver.promise,
    ]);
    stopWatching();
    if (how === null) return { last: { type: "listening" }, how: "", listened, frozen };
    return {
      last,
      how: frozen ? `stopped answering for ${silentSeconds}s, and was killed` : how,
      listened,
      frozen,
    };
  }

  #note(text: string): void {
    const log = openLauncherLog(this.#options.folder);
    if (log === "ignore") return;
    try {
      writeSync(
        log,
        `${new Date().toISOString()} ${text}; the launcher (pid ${process.pid}) starts another\n`,
      );
    } catch {
      // The disk is full. The next supervisor puts the same in its journal.
    }
    closeSync(log);
  }
}
