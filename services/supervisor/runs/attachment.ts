import { Notifier } from "../../../lib/async/notifier.ts";
import type { Exit, InputPipe, OutputPipe } from "../../../lib/os/os.ts";

/** When this much waits for the client, the child's output is left in its pipe, which slows the child. */
const QUEUE_BYTES = 256 * 1024;

/** How the run that a client was attached to came to an end. */
export type AttachmentEnd = { readonly exit: Exit } | { readonly problem: string };

/** Connects one attached client to one run's stdin and stdout. It passes the bytes on without reading them. */
export class Attachment {
  readonly changed = new Notifier();
  run: number | undefined;
  end: AttachmentEnd | undefined;
  #pipes: { readonly input: InputPipe; readonly output: OutputPipe } | undefined;
  #queue: Buffer[] = [];
  #queuedBytes = 0;

  connect(run: number, input: InputPipe, output: OutputPipe): void {
    this.run = run;
    this.#pipes = { input, output };
    this.changed.notify();
  }

  /** Lets the output flow again once the client has gone. */
  release(): void {
    this.#pipes?.output.resume();
  }

  finish(end: AttachmentEnd): void {
    this.end = end;
    this.changed.notify();
  }

  push(bytes: Buffer): void {
    this.#queue.push(Buffer.from(bytes));
    this.#queuedBytes += bytes.length;
    if (this.#queuedBytes > QUEUE_BYTES) this.#pipes?.output.pause();
    this.changed.notify();
  }

  get hasOutput(): boolean {
    return this.#queue.length > 0;
  }

  take(): Buffer {
    const bytes = Buffer.concat(this.#queue);
    if (this.#queuedBytes > QUEUE_BYTES) this.release();
    [this.#queue, this.#queuedBytes] = [[], 0];
    return bytes;
  }

  async write(bytes: Uint8Array): Promise<void> {
    await this.#pipes?.input.write(bytes);
  }

  endInput(): void {
    this.#pipes?.input.close();
  }
}
