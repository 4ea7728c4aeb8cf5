import { isIP, type Socket } from "node:net";
import { childController } from "../../../../lib/async/wait.ts";
import { covers } from "../../../../lib/config/listen.ts";
import { attempt } from "../../../../lib/errors.ts";
import { isLoopback } from "../../../../lib/instance/endpoints.ts";
import type { ProcessId } from "../../../../lib/os/os.ts";
import type { SocketAddress, TcpAddress } from "../../../../lib/os/sockets.ts";
import type { Run, RunContext } from "../run.ts";
import { addressesOf, type HeldSocket, isFileRemoved } from "./held-sockets.ts";
import { TestConnection } from "./test-connection.ts";

const POLL_MS = { first: 10, last: 200 } as const;
/** Most servers can be seen to wait for connections by then, and so never get one from us. */
const UNDISTURBED_MS = 1000;
/** How long a run on a shared socket must stay up, where the system will not say who accepts. */
const UNSEEN_MS = 5000;
/** The connections that are made at once, so that the run that is quickest to accept cannot take them all. */
const BURST = { perRun: 4, most: 128 } as const;
/** Another run's worker may be idle for as long as it has one of them, so they are looked at often. */
const BURST_POLL_MS = { first: 2, last: 50 } as const;

type Context = Pick<RunContext, "clock" | "host" | "families" | "sockets">;

/** Finds out whether one run takes connections on its held sockets. An answer from another run never counts. */
export class Acceptance {
  readonly #run: Run;
  readonly #context: Context;

  constructor(run: Run, context: Context) {
    this.#run = run;
    this.#context = context;
  }

  /** Resolves when the run waits for connections or has accepted one, or when the signal fires. */
  async untilAccepting(signal: AbortSignal): Promise<void> {
    const { clock, host, sockets } = this.#context;
    const inspector = host.sockets?.inspector;
    const startedAtMs = clock.nowMs();
    const over = childController(signal);
    const wanted = over.signal;
    const test = async (socket: HeldSocket): Promise<void> => {
      if (inspector) await clock.sleep(UNDISTURBED_MS, wanted);
      while (!wanted.aborted) {
        const accepts = sockets.isShared(this.#run.id)
          ? ((await this.#acceptsAmongOthers(socket, wanted)) ?? clock.nowMs() >= startedAtMs + UNSEEN_MS)
          : await this.#acceptsAlone(socket, wanted);
        if (accepts) over.abort();
        else await clock.sleep(POLL_MS.last, wanted);
      }
    };
    for (const socket of sockets.of(this.#run.recipe)) void test(socket);
    for (let pollMs: number = POLL_MS.first; !wanted.aborted; pollMs = Math.min(pollMs * 1.2, POLL_MS.last)) {
      await clock.sleep(pollMs, wanted);
      const members = inspector ? await this.#members() : [];
      const held = sockets.of(this.#run.recipe);
      const fds = held.filter(({ address }) => !isFileRemoved(address)).map(({ fd }) => fd);
      // An adopted run's sockets may be lost to us, which is a problem of its own.
      const isUnseen = held.length === 0 && clock.nowMs() >= startedAtMs + UNSEEN_MS;
      if (isUnseen || attempt(() => inspector?.isWaiting(members, fds))) over.abort();
    }
  }

  /**
   * For a probe of a socket that other runs have too, a connection that this run has accepted. Undefined if the
   * address is not such a socket, or if the system will not say who accepts. Rejects when the signal fires.
   * `onOutrun` is called each time that the others have taken every connection while this run was free to take one.
   */
  async connectTo(
    address: TcpAddress,
    signal: AbortSignal,
    onOutrun: () => void,
  ): Promise<Socket | undefined> {
    const { clock, host, sockets } = this.#context;
    const isAt = (held: SocketAddress): boolean =>
      isIP(address.host) ? covers(held, address) : "port" in held && held.port === address.port;
    const isHeld = addressesOf(this.#run.recipe).some(isAt);
    for (
      let pauseMs: number = BURST_POLL_MS.first;
      isHeld && sockets.isShared(this.#run.id);
      pauseMs *= 1.2
    ) {
      const found = await this.#burst(address, signal);
      if (found !== null) return found?.socket;
      await clock.sleep(Math.min(pauseMs, POLL_MS.last), signal);
      const members = await this.#members();
      signal.throwIfAborted();
      const fds = sockets.of(this.#run.recipe).flatMap(({ address: held, fd }) => (isAt(held) ? [fd] : []));
      if (attempt(() => host.sockets?.inspector?.isIdle(members, fds))) onOutrun();
    }
    return undefined;
  }

  get #burstSize(): number {
    return Math.min(BURST.perRun * this.#context.sockets.sharersOf(this.#run.id), BURST.most);
  }

  #members(): Promise<ProcessId[]> {
    return this.#context.families.members(this.#run.record);
  }

  async #acceptsAlone({ name, address }: HeldSocket, signal: AbortSignal): Promise<boolean> {
    const { clock, host, sockets } = this.#context;
    const connection = new TestConnection(address).hangUp();
    try {
      for (let pollMs: number = POLL_MS.first; ; pollMs = Math.min(pollMs * 1.2, POLL_MS.last)) {
        const wasOpen = connection.state === "open";
        await clock.sleep(pollMs, signal);
        const socket = sockets.all.find((each) => each.name === name);
        if (signal.aborted || !socket || connection.state === "failed" || sockets.isShared(this.#run.id))
          return false;
        if (connection.state === "answered" || (wasOpen && !host.sockets?.hasWaiting(socket.fd))) return true;
      }
    } finally {
      connection.close();
    }
  }

  /** Undefined if the system will not say. */
  async #acceptsAmongOthers(
    { address, queue }: HeldSocket,
    signal: AbortSignal,
  ): Promise<boolean | undefined> {
    const { clock, host } = this.#context;
    const inspector = host.sockets?.inspector;
    if (!inspector) return undefined;
    if ("port" in address) {
      const found = await this.#burst(address, signal);
      found?.close();
      return found === undefined ? undefined : found !== null;
    }
    // While nobody accepts, ours would only fill the queue.
    if (queue.stalledMs(clock.nowMs()) !== undefined) return false;
    const connections = Array.from({ length: this.#burstSize }, () => new TestConnection(address));
    await clock.sleep(POLL_MS.first, signal);
    const members = await this.#members();
    const accepts = attempt(() => inspector.hasAcceptedAt(members, address.path));
    for (const connection of connections) connection.close();
    return accepts;
  }

  /** The first of several connections that this run accepts. Null if it accepts none, and undefined if that is unknown. */
  async #burst(address: TcpAddress, signal: AbortSignal): Promise<TestConnection | null | undefined> {
    const { clock, host } = this.#context;
    const inspector = host.sockets?.inspector;
    if (!inspector) return undefined;
    const pending = new Set(Array.from({ length: this.#burstSize }, () => new TestConnection(address)));
    try {
      for (
        let pollMs: number = BURST_POLL_MS.first;
        pending.size > 0 && !signal.aborted;
        pollMs = Math.min(pollMs * 1.2, BURST_POLL_MS.last)
      ) {
        await clock.sleep(pollMs, signal);
        const members = await this.#members();
        const open = [...pending].flatMap((connection) => {
          const { ends, socket } = connection;
          if (socket.destroyed) pending.delete(connection);
          return ends && !socket.destroyed ? [{ connection, ends }] : [];
        });
        // A name may lead to another machine.
        if (
          open.some(({ ends: { client, server } }) => client.host !== server.host && !isLoopback(server.host))
        )
          return undefined;
        const acceptors = attempt(() =>
          inspector.acceptorsOf(
            members,
            open.map(({ ends }) => ends),
          ),
        );
        if (!acceptors) return undefined;
        for (const [index, { connection }] of open.entries()) {
          if (acceptors[index] === "none") continue;
          pending.delete(connection);
          if (acceptors[index] === "member") return connection;
          connection.close();
        }
      }
      return null;
    } finally {
      for (const connection of pending) connection.close();
    }
  }
}
