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

interface Helper {
  readonly group: Group;
  readonly input: InputPipe;
}

/** Sends Ctrl-C through a helper process, which is started when it is needed. */
export class Interrupter {
  readonly #api: Api;
  readonly #waits: Waits;
  /** The processes in these two lists are kept open, so that no pid is reused before the helper has used it. */
  #waiting: Process[] = [];
  #sent: Process[] = [];
  #helper: Helper | undefined;
  #dismissed = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(api: Api, waits: Waits) {
    this.#api = api;
    this.#waits = waits;
  }

  send(targets: readonly Process[]): void {
    this.#waiting.push(...targets.flatMap(({ id }) => Process.open(this.#api, id.pid) ?? []));
    // Waiting a microtask puts all the members of a family in one request, so that they get a single Ctrl-C.
    queueMicrotask(() => this.#next());
  }

  #next(): void {
    if (this.#sent.length > 0 || this.#waiting.length === 0 || this.#dismissed) return;
    [this.#sent, this.#waiting] = [this.#waiting, []];
    try {
      this.#helper ??= this.#start();
      void this.#helper.input.write(Buffer.from(`${this.#sent.map(({ id }) => id.pid).join(" ")}\n`));
      this.#dismissAfter(ANSWER_MS);
    } catch (error) {
      // The children are killed when their time is up, and the journal says so.
      console.error(`Ctrl-C could not be sent: its helper ${messageOf(error)}`);
      this.#onDone();
    }
  }

  #onDone(): void {
    for (const target of this.#sent.splice(0)) target.close();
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
