// IPCMessage as the local socket carries it: protobuf JSON, but with the payload written out in place.
import { type DescMessage, fromBinary, type JsonObject, type JsonValue, toBinary } from "@bufbuild/protobuf";
import {
  CommandMessageSchema,
  EventMessageSchema,
  HeartbeatMessageSchema,
  type IPCMessage,
  IPCMessageSchema,
  MessageType,
} from "../../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { messageOf } from "../../../lib/errors.ts";
import { jsonPayload, routerError } from "../../../lib/messages/protocol.ts";
import { fromJson, toJson } from "../protobuf-json.ts";

const PAYLOAD_SCHEMAS: Readonly<Partial<Record<MessageType, DescMessage>>> = {
  [MessageType.HEARTBEAT]: HeartbeatMessageSchema,
  [MessageType.COMMAND]: CommandMessageSchema,
  [MessageType.EVENT]: EventMessageSchema,
};

export function parseObject(frame: Uint8Array): JsonObject {
  let value: JsonValue;
  try {
    value = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(frame));
  } catch (error) {
    throw routerError("BAD_FRAME", `a frame must hold JSON in UTF-8: ${messageOf(error)}`);
  }
  if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  throw routerError("BAD_FRAME", "a frame must hold a JSON object");
}

/** Everything but the payload. */
export function envelopeFromJson({ payload: _, ...envelope }: JsonObject): IPCMessage {
  // Left out, it would be read as HEARTBEAT.
  if ((envelope.type ?? null) === null) throw routerError("BAD_FRAME", 'a message needs its "type"');
  try {
    return fromJson(IPCMessageSchema, envelope);
  } catch (error) {
    throw routerError("BAD_FRAME", messageOf(error));
  }
}

export function payloadFromJson(type: MessageType, payload: JsonValue | undefined): Uint8Array {
  const schema = PAYLOAD_SCHEMAS[type];
  try {
    return schema
      ? toBinary(schema, fromJson(schema, payload ?? {}))
      : Buffer.from(JSON.stringify(payload ?? null));
  } catch (error) {
    // JSON.parse takes any depth, and JSON.stringify runs out of stack.
    const tooDeep = !schema && error instanceof RangeError;
    throw routerError("BAD_MESSAGE", tooDeep ? "the payload is nested too deep" : messageOf(error));
  }
}

/** Every field is written out, so that a reader need not know the defaults. */
export function messageToJson(message: IPCMessage): string {
  const schema = PAYLOAD_SCHEMAS[message.type];
  return JSON.stringify({
    type: MessageType[message.type],
    message_id: message.messageId,
    correlation_id: message.correlationId,
    source: message.source,
    target: message.target,
    timestamp: Number(message.timestamp),
    payload: schema
      ? toJson(schema, fromBinary(schema, message.payload), {
          useProtoFieldName: true,
          alwaysEmitImplicit: true,
        })
      : jsonPayload(message),
  });
}
