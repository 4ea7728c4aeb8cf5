// What the router and its clients agree on, beyond the .proto files.
import { create, type JsonValue, toBinary } from "@bufbuild/protobuf";
import {
  CommandMessageSchema,
  EventMessageSchema,
  type IPCMessage,
  IPCMessageSchema,
  MessageType,
} from "../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { RpcError, Status } from "../rpc/errors.ts";

/** The router's own name: the source of its answers, and the target of the commands that control a connection. */
export const ROUTER = "system/gateway";

export const MAX_PAYLOAD_BYTES = 1024 * 1024;
/** The most commands that a receiver can have in hand. */
export const MAX_WINDOW = 1000;
export const DEFAULT_REPLY_TIMEOUT_MS = 30_000;
export const MAX_REPLY_TIMEOUT_MS = 86_400_000;
/** A reply must fit a google.protobuf.Value, whose parsers stop at 100 nested messages. */
const MAX_RESULT_DEPTH = 32;

const STATUS_OF = {
  BAD_MESSAGE: Status.INVALID_ARGUMENT,
  BAD_FRAME: Status.INVALID_ARGUMENT,
  TOO_LARGE: Status.INVALID_ARGUMENT,
  UNKNOWN_TARGET: Status.NOT_FOUND,
  TREE_UNKNOWN: Status.UNAVAILABLE,
  MAILBOX_FULL: Status.RESOURCE_EXHAUSTED,
  CANNOT_STORE: Status.RESOURCE_EXHAUSTED,
  REPLY_TIMEOUT: Status.DEADLINE_EXCEEDED,
  RECEIVER_GONE: Status.ABORTED,
  UNKNOWN_COMMAND: Status.UNIMPLEMENTED,
  COMMAND_FAILED: Status.UNKNOWN,
  STALE_RUN: Status.FAILED_PRECONDITION,
  REVOKED_TOKEN: Status.UNAUTHENTICATED,
  EXPIRED_TOKEN: Status.UNAUTHENTICATED,
  UNKNOWN_TOKEN: Status.UNAVAILABLE,
  REMOVED_CHILD: Status.UNAUTHENTICATED,
  WRONG_SCOPE: Status.PERMISSION_DENIED,
  EVENTS_DROPPED: Status.DATA_LOSS,
  SLOW_READER: Status.RESOURCE_EXHAUSTED,
  TOO_MANY_CONNECTIONS: Status.RESOURCE_EXHAUSTED,
} as const;

export type RouterReason = keyof typeof STATUS_OF;
export type Fields = Readonly<Record<string, string>>;

/** The payload of an ERROR. */
export interface Failure {
  readonly reason: string;
  readonly message: string;
  /** With EVENTS_DROPPED, how many. */
  readonly dropped?: number;
}

export function routerError(reason: RouterReason, message: string): RpcError {
  return new RpcError(STATUS_OF[reason], reason, message);
}

export function checkPayloadSize({ payload }: IPCMessage): void {
  if (payload.length > MAX_PAYLOAD_BYTES)
    throw routerError(
      "TOO_LARGE",
      `a payload of ${payload.length} bytes is over the limit of ${MAX_PAYLOAD_BYTES}`,
    );
}

export function commandMessage(target: string, command: string, args: Fields = {}): IPCMessage {
  const payload = toBinary(CommandMessageSchema, create(CommandMessageSchema, { command, args }));
  return create(IPCMessageSchema, { type: MessageType.COMMAND, target, payload });
}

export function eventMessage(topic: string, data: Fields): IPCMessage {
  const payload = toBinary(EventMessageSchema, create(EventMessageSchema, { eventType: topic, data }));
  return create(IPCMessageSchema, { type: MessageType.EVENT, payload });
}

export function responseMessage(correlationId: string, result: unknown): IPCMessage {
  const payload = Buffer.from(JSON.stringify(result) ?? "null");
  return create(IPCMessageSchema, { type: MessageType.RESPONSE, correlationId, payload });
}

export function errorMessage(correlationId: string, { reason, message, dropped }: Failure): IPCMessage {
  return { ...responseMessage(correlationId, { reason, message, dropped }), type: MessageType.ERROR };
}

function nestsDeeperThan(value: JsonValue, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => nestsDeeperThan(inner, levels - 1));
}

/** The JSON in a RESPONSE or an ERROR. An empty payload is null. */
export function jsonPayload({ payload }: IPCMessage): JsonValue {
  let value: JsonValue;
  try {
    value =
      payload.length === 0 ? null : JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(payload));
  } catch {
    throw routerError("BAD_MESSAGE", "a reply's payload must be JSON text");
  }
  if (nestsDeeperThan(value, MAX_RESULT_DEPTH))
    throw routerError("BAD_MESSAGE", `a reply can nest at most ${MAX_RESULT_DEPTH} levels deep`);
  return value;
}

/** What an ERROR says. Its sender may have given a bare string, or any other JSON. */
export function failureOf(error: IPCMessage): Failure {
  const value = jsonPayload(error);
  const fields = typeof value === "object" && value !== null && !Array.isArray(value) ? value : {};
  const text = fields.message ?? value;
  return {
    reason: typeof fields.reason === "string" ? fields.reason : "COMMAND_FAILED",
    message: typeof text === "string" ? text : JSON.stringify(text),
    dropped: typeof fields.dropped === "number" ? fields.dropped : undefined,
  };
}

export function errorOf({ reason, message }: Failure): RpcError {
  const code = Object.hasOwn(STATUS_OF, reason) ? STATUS_OF[reason as RouterReason] : Status.UNKNOWN;
  return new RpcError(code, reason, message);
}

/** The result in a RESPONSE. An ERROR is thrown. */
export function resultOf(answer: IPCMessage): JsonValue {
  if (answer.type === MessageType.ERROR) throw errorOf(failureOf(answer));
  return jsonPayload(answer);
}
