import { closeSync } from "node:fs";
import { messageOf } from "../../../lib/errors.ts";
import type { DescriptorQueue } from "../../../lib/os/os.ts";

/**
 * Descriptors that must outlive this supervisor, by name. The launcher holds the queue too, and gives it to the next
 * supervisor. If both die, the store is empty at the next `up`.
 */
export class DescriptorStore {
  readonly #queue: DescriptorQueue | undefined;
  readonly #fds: Map<string, number>;

  constructor(queue: DescriptorQueue | undefined) {
    this.#queue = queue;
    this.#fds = queue?.read() ?? new Map();
  }

  get(name: string): number | undefined {
    return this.#fds.get(name);
  }

  names(prefix: string): string[] {
    return [...this.#fds.keys()].filter((name) => name.startsWith(prefix));
  }

  /** Takes over the descriptor, in place of any other of that name. If it throws, it has closed the descriptor. */
  put(name: string, fd: number): void {
    this.remove(name);
    this.#fds.set(name, fd);
    try {
      this.#queue?.write(this.#fds);
    } catch (error) {
      this.remove(name);
      throw new Error(
        `no more than ${this.#fds.size} sockets and terminals can be held: ${messageOf(error)}`,
      );
    }
  }

  /** Closes it. */
  remove(name: string): void {
    const fd = this.#fds.get(name);
    if (fd === undefined) return;
    this.#fds.delete(name);
    closeSync(fd);
    this.#queue?.write(this.#fds);
  }
}
