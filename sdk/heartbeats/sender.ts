import { toBinary } from "@bufbuild/protobuf";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { RouterService } from "../../gen/heartwood/router/v1/router_pb.ts";
import {
  type HeartbeatMessage,
  HeartbeatMessageSchema,
  MessageType,
} from "../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { childController, sleep } from "../../lib/async/wait.ts";
import { resultOf } from "../../lib/messages/protocol.ts";
import type { CallOptions, Peer } from "../../lib/rpc/client.ts";
import { isOutage, type Report } from "../problems.ts";

const DEADLINE_MS = 2000;
/** A collector that is cut off gives no error, so a beat that is unanswered for this long also goes to the gateway. */
const HEDGE_AFTER_MS = 300;

/**
 * One request and its response, on a stream that is then ended. gRPC holds a process open for as long
 * as it has a stream, so one that stayed open between beats would keep a finished program alive.
 */
async function roundTrip<Request, Response>(
  peer: Peer,
  open: (requests: AsyncIterable<Request>, options: CallOptions) => AsyncIterable<Response>,
  request: Request,
): Promise<Response | undefined> {
  const call = new AbortController();
  const sending = childController(call.signal);
  let timer: NodeJS.Timeout | undefined;
  const onOpen = (): void => {
    timer = setTimeout(() => {
      peer.recordUnanswered();
      call.abort();
    }, DEADLINE_MS);
  };
  async function* requests(): AsyncGenerator<Request> {
    yield request;
    await new Notifier().wait(sending.signal);
  }
  try {
    let answer: Response | undefined;
    for await (answer of open(requests(), { signal: call.signal, deadlineMs: DEADLINE_MS, onOpen }))
      sending.abort();
    return answer;
  } finally {
    clearTimeout(timer);
    call.abort();
  }
}

/**
 * Gets a heartbeat to the collector. When that is away the gateway takes it, and passes it on before
 * silence is timed again. The gateway also gets each busy beat and the one that ends it, because it
 * repeats a busy beat to a new collector, which a blocked program could not do.
 */
export class HeartbeatSender {
  readonly #collector: Peer;
  readonly #gateway: Peer;
  readonly #report: Report;
  readonly #beat;
  readonly #exchange;
  #wasBusy = false;

  constructor(peers: { readonly collector: Peer; readonly gateway: Peer }, report: Report) {
    this.#collector = peers.collector;
    this.#gateway = peers.gateway;
    this.#report = report;
    this.#beat = peers.collector.client(HeartbeatService).beat;
    this.#exchange = peers.gateway.client(RouterService).exchange;
  }

  /** Whether either of them has it. It never rejects. */
  async deliver(heartbeat: HeartbeatMessage): Promise<boolean> {
    const toBoth = this.#wasBusy || heartbeat.busySeconds > 0;
    this.#wasBusy = heartbeat.busySeconds > 0;
    const direct = this.#toCollector(heartbeat);
    if (toBoth) return (await Promise.all([direct, this.#toGateway(heartbeat)])).includes(true);
    const hedge = new AbortController();
    const soon = await Promise.race([direct, sleep(HEDGE_AFTER_MS, hedge.signal)]);
    hedge.abort();
    return soon || (await this.#toGateway(heartbeat)) || direct;
  }

  #toCollector(heartbeat: HeartbeatMessage): Promise<boolean> {
    return this.#attempt(() => roundTrip(this.#collector, this.#beat, { heartbeat }));
  }

  #toGateway(heartbeat: HeartbeatMessage): Promise<boolean> {
    return this.#attempt(async () => {
      const payload = toBinary(HeartbeatMessageSchema, heartbeat);
      const message = { messageId: "beat", type: MessageType.HEARTBEAT, payload };
      const answer = (await roundTrip(this.#gateway, this.#exchange, { message }))?.message;
      return answer && resultOf(answer);
    });
  }

  async #attempt(send: () => Promise<unknown>): Promise<boolean> {
    try {
      return (await send()) !== undefined;
    } catch (error) {
      if (!isOutage(error)) this.#report("a heartbeat was refused", error);
      return false;
    }
  }
}
