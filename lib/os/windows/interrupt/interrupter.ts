import { closeSync } from "node:fs";
import { messageOf } from "../../../errors.ts";
import { entryFile, thisInstallation } from "../../../instance/installation.ts";
import type { Group, InputPipe } from "../../os.ts";
import type { Api } from "../api.ts";
import { startGroup } from "../group.ts";
import { openInput, openOutput } from "../pipes.ts";
import { Process } from "../process.ts";
import { CONSOLE } from "../spawn.ts";
import type { Waits } from "../waits.ts";

/** A console that does not answer must not keep Ctrl-C from all the others for good. */
const ANSWER_MS = 20_000;
/** Children stop one after another, and should not each wait for a helper to start. */
const IDLE_MS = 60_000;
const STDERR = 2;

interface Target {
  readonly process: Process;
  readonly group: number;
}

interface Helper {
  readonly group: Group;
  readonly input: InputPipe;
}

/** Sends Ctrl-C through a helper process, which is started when it is needed. */
export class Interrupter {
  readonly #api: Api;
  readonly #waits: Waits;
  /** The processes in these two lists are kept open, so that no pid is reused before the helper has used it. */
  #waiting: Target[] = [];
  #sent: Target[] = [];
  #helper: Helper | undefined;
  #dismissed = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(api: Api, waits: Waits) {
    this.#api = api;
    this.#waits = waits;
  }

  /** `spawnerPid` is that of the supervisor that started the targets' family. */
  send(targets: readonly Process[], spawnerPid: number): void {
    // To Windows, the group 0 is everything on the console. To Wine it is the sender's own process group, and an adopted
    // family is in that of an earlier supervisor.
    const group = this.#api.isWine ? spawnerPid : 0;
    for (const { id } of targets) {
      const process = Process.open(this.#api, id.pid);
      if (process) this.#waiting.push({ process, group });
    }
    // Waiting a microtask puts all the members of a family in one request, so that they get a single Ctrl-C.
    queueMicrotask(() => this.#next());
  }

  #next(): void {
    if (this.#sent.length > 0 || this.#waiting.length === 0 || this.#dismissed) return;
    [this.#sent, this.#waiting] = [this.#waiting, []];
    try {
      this.#helper ??= this.#start();
      const words = this.#sent.map(({ process, group }) => `${process.id.pid}:${group}`);
      void this.#helper.input.write(Buffer.from(`${words.join(" ")}\n`));
      this.#dismissAfter(ANSWER_MS);
    } catch (error) {
      // The children are killed when their time is up, and the journal says so.
      console.error(`Ctrl-C could not be sent: its helper ${messageOf(error)}`);
      this.#onDone();
    }
  }

  #onDone(): void {
    for (const target of this.#sent.splice(0)) target.process.close();
    this.#dismissAfter(IDLE_MS);
    this.#next();
  }

  #dismissAfter(delayMs: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#dismissed = this.#helper !== undefined;
      this.#helper?.group.kill();
    }, delayMs).unref();
  }

  #start(): Helper {
    const installation = thisInstallation();
    const input = openInput(this.#api);
    const output = openOutput(this.#api, Buffer.alloc(1), () => this.#onDone());
    const close = (): void => {
      for (const { ours } of [input, output]) ours.close();
    };
    try {
      const request = {
        argv: [installation.node, entryFile(installation, "interrupt")],
        cwd: "/",
        env: process.env as Record<string, string>,
        stdio: [input.theirs, output.theirs, STDERR],
      };
      const group = startGroup(this.#api, this.#waits, request, CONSOLE.none);
      void group.ended.then(() => {
        close();
        [this.#helper, this.#dismissed] = [undefined, false];
        this.#onDone();
      });
      return { group, input: input.ours };
    } catch (error) {
      close();
      throw error;
    } finally {
      for (const { theirs } of [input, output]) closeSync(theirs);
    }
  }
}
