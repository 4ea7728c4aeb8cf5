import { closeSync } from "node:fs";
import type { DescriptorQueue } from "../os.ts";
import type { Libc } from "./libc.ts";
import { closeOnExec, socketPair } from "./pipes.ts";
import { MOST_DESCRIPTORS, receiveMessage, SOL_SOCKET, sendMessage } from "./rights.ts";

const IS_LINUX = process.platform === "linux";
const BUFFER_OPTIONS = IS_LINUX ? { send: 7, receive: 8 } : { send: 0x1001, receive: 0x1002 };
const SO_PEEK_OFF = 42;
/** Linux grants less than this unless `net.core.wmem_max` is raised, which still holds the names of thousands. */
const BUFFER_BYTES = 1024 ** 2;

/**
 * Keeps descriptors as unread messages in a socket pair. The system keeps them open for as long as any process has
 * the pair, so a process that holds it need do nothing more.
 */
export class SocketQueue implements DescriptorQueue {
  readonly ends: readonly [number, number];
  readonly #libc: Libc;
  #messages = 0;

  constructor(libc: Libc, ends?: readonly [number, number]) {
    this.#libc = libc;
    this.ends = ends ?? socketPair(libc, "datagram");
    this.#setOption(this.ends[0], BUFFER_OPTIONS.send, BUFFER_BYTES);
    this.#setOption(this.ends[1], BUFFER_OPTIONS.receive, BUFFER_BYTES);
  }

  read(): Map<string, number> {
    const found = new Map<string, number>();
    const buffer = Buffer.allocUnsafe(BUFFER_BYTES);
    const [, reader] = this.ends;
    // Only Linux can read them and leave them there. Elsewhere they are put back at once.
    if (IS_LINUX) this.#setOption(reader, SO_PEEK_OFF, 0);
    for (;;) {
      const message = receiveMessage(this.#libc, reader, buffer, IS_LINUX);
      if (!message) break;
      if (IS_LINUX) this.#messages += 1;
      const names = JSON.parse(message.bytes.toString()) as string[];
      for (const [index, fd] of message.fds.entries()) {
        const name = names[index] ?? "";
        const older = found.get(name);
        if (older !== undefined) closeSync(older);
        closeOnExec(this.#libc, fd);
        found.set(name, fd);
      }
    }
    this.write(found);
    return found;
  }

  write(descriptors: ReadonlyMap<string, number>): void {
    // The new messages go in before the old come out, so that a kill in between loses nothing.
    const older = this.#messages;
    const [names, fds] = [[...descriptors.keys()], [...descriptors.values()]];
    try {
      this.#append(names, fds);
    } catch {
      // There may be room for one copy, though not for two.
      this.#drop(this.#messages);
      this.#append(names, fds);
      return;
    }
    this.#drop(older);
  }

  #append(names: readonly string[], fds: readonly number[]): void {
    for (let from = 0; from < fds.length; from += MOST_DESCRIPTORS) {
      const to = from + MOST_DESCRIPTORS;
      const bytes = Buffer.from(JSON.stringify(names.slice(from, to)));
      sendMessage(this.#libc, this.ends[0], { bytes, fds: fds.slice(from, to) });
      this.#messages += 1;
    }
  }

  #drop(count: number): void {
    for (let left = count; left > 0; left--)
      for (const fd of receiveMessage(this.#libc, this.ends[1], Buffer.alloc(1))?.fds ?? []) closeSync(fd);
    this.#messages -= count;
  }

  #setOption(socket: number, option: number, value: number): void {
    this.#libc.call(
      "int setsockopt(int, int, int, void *, int)",
      socket,
      SOL_SOCKET,
      option,
      Int32Array.of(value),
      4,
    );
  }
}
