import { fromBinary, type JsonValue } from "@bufbuild/protobuf";
import { timestampFromMs, ValueSchema } from "@bufbuild/protobuf/wkt";
import { RouterService, type SendCommandRequest } from "../../../gen/heartwood/router/v1/router_pb.ts";
import {
  EventMessageSchema,
  type IPCMessage,
  MessageType,
} from "../../../gen/openclaw/ipc/ipc_messages_pb.ts";
import {
  commandMessage,
  DEFAULT_REPLY_TIMEOUT_MS,
  eventMessage,
  failureOf,
  ROUTER,
  resultOf,
  routerError,
} from "../../../lib/messages/protocol.ts";
import { type Context, duplex, type Implementation } from "../../../lib/rpc/handlers.ts";
import { toMs } from "../../../lib/rpc/time.ts";
import { fromJson } from "../protobuf-json.ts";
import { ACCESS } from "./access.ts";
import type { Router } from "./router.ts";

function timeoutOf({ noReply, timeout }: SendCommandRequest): number {
  const timeoutMs = toMs(timeout);
  if (noReply && timeoutMs !== null)
    throw routerError("BAD_MESSAGE", "a command with no reply takes no timeout");
  if (timeoutMs === 0) throw routerError("BAD_MESSAGE", "the timeout must be more than 0");
  return noReply ? 0 : (timeoutMs ?? DEFAULT_REPLY_TIMEOUT_MS);
}

/** RouterService. Each call is a connection that lasts as long as the call. */
export function routerImplementation(router: Router): Implementation<typeof RouterService> {
  const ask = async (context: Context, message: IPCMessage, timeoutMs?: number): Promise<JsonValue> => {
    const connection = router.connect(context.caller, context.signal);
    await router.accept(connection, { ...message, messageId: "call" }, timeoutMs);
    for await (const answer of connection.outgoing()) return resultOf(answer);
    throw new Error("the call was over before its answer came");
  };

  return {
    service: RouterService,
    access: ACCESS,
    handlers: {
      async sendCommand(request, context) {
        const { target, command, args, noReply } = request;
        if (target === ROUTER)
          throw routerError(
            "UNKNOWN_TARGET",
            `${ROUTER} takes commands only on Exchange and the local socket`,
          );
        const result = await ask(context, commandMessage(target, command, args), timeoutOf(request));
        return noReply ? {} : { result: fromJson(ValueSchema, result) };
      },

      async publish({ topic, data }, context) {
        return (await ask(context, eventMessage(topic, data))) as { subscribers: number };
      },

      async *subscribe({ topics }, { caller, signal }) {
        if (topics.length === 0)
          throw routerError("BAD_MESSAGE", 'name at least one topic; "*" stands for all');
        const connection = router.connect(caller, signal);
        for (const topic of topics) connection.subscribe(topic);
        for await (const message of connection.outgoing()) {
          if (message.type === MessageType.ERROR) yield { dropped: failureOf(message).dropped };
          else {
            const time = timestampFromMs(Number(message.timestamp));
            yield { event: fromBinary(EventMessageSchema, message.payload), source: message.source, time };
          }
        }
      },

      async *exchange(requests, { caller, signal }) {
        const connection = router.connect(caller, signal);
        yield* duplex(
          requests,
          signal,
          ({ message, timeout }) => {
            if (!message) throw routerError("BAD_MESSAGE", "an ExchangeRequest needs its message");
            return router.accept(connection, message, toMs(timeout));
          },
          async function* (over) {
            over.addEventListener("abort", () => connection.close());
            for await (const message of connection.outgoing()) yield { message };
          },
        );
      },
    },
  };
}
