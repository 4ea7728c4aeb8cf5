import { closeSync } from "node:fs";
import type { Datagram, DatagramReader } from "../datagrams.ts";
import type { Datagrams, SpawnRequest } from "../os.ts";
import { type Libc, poll } from "./libc.ts";
import { closeOnExec } from "./pipes.ts";
import { type Message, receiveMessage, SOL_SOCKET } from "./rights.ts";
import { sockaddrOf } from "./sockaddr.ts";
import { throughShell } from "./through-shell.ts";

const IS_LINUX = process.platform === "linux";
const [AF_UNIX, SOCK_DGRAM, SO_PASSCRED] = [1, 2, 16];
/** A flood from one sender must starve nothing else. A drain reads more than the longest usual queue, of 512. */
const MOST_READS = { inATurn: 32, inADrain: 1024 } as const;

function closeDescriptors(message: Message | undefined): void {
  for (const fd of message?.fds ?? []) closeSync(fd);
}

export class PosixDatagrams implements Datagrams {
  readonly knowsSenders = IS_LINUX;
  readonly #libc: Libc;

  constructor(libc: Libc) {
    this.#libc = libc;
  }

  bind(path: string): number {
    const libc = this.#libc;
    const fd = libc.must("int socket(int, int, int)", AF_UNIX, SOCK_DGRAM, 0);
    try {
      closeOnExec(libc, fd);
      if (IS_LINUX)
        libc.must(
          "int setsockopt(int, int, int, void *, int)",
          fd,
          SOL_SOCKET,
          SO_PASSCRED,
          Int32Array.of(1),
          4,
        );
      const address = sockaddrOf(libc, { path });
      libc.must("int bind(int, void *, int)", fd, address, address.length);
      return fd;
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }

  read(fd: number, maxBytes: number, onDatagram: (datagram: Datagram) => void): DatagramReader {
    let isStopped = false;
    const readUpTo = (count: number): void => {
      // The extra byte shows that a datagram was longer, and has been cut.
      const buffer = Buffer.allocUnsafe(maxBytes + 1);
      for (let left = count; left > 0 && !isStopped; left--) {
        // Other systems do not give a message's descriptors to a reader that only peeks.
        const message = receiveMessage(this.#libc, fd, buffer, IS_LINUX);
        if (!message) return;
        try {
          if (message.bytes.length <= maxBytes) onDatagram(message);
        } finally {
          closeDescriptors(message);
          if (IS_LINUX && !isStopped) closeDescriptors(receiveMessage(this.#libc, fd, buffer));
        }
      }
    };
    const poller = poll(fd, "readable", () => readUpTo(MOST_READS.inATurn));
    return {
      drain: () => readUpTo(MOST_READS.inADrain),
      stop() {
        isStopped = true;
        poller.close();
      },
    };
  }

  withOwnPid(request: SpawnRequest, variable: string): SpawnRequest {
    return throughShell(request, `export ${variable}=$$; `);
  }
}
