// Checks each message once, as it enters the router.
import { type DescMessage, fromBinary, type MessageShape } from "@bufbuild/protobuf";
import {
  type CommandMessage,
  CommandMessageSchema,
  EventMessageSchema,
  type IPCMessage,
  MessageType,
} from "../../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { messageOf } from "../../../lib/errors.ts";
import {
  checkPayloadSize,
  errorMessage,
  failureOf,
  jsonPayload,
  MAX_REPLY_TIMEOUT_MS,
  routerError,
} from "../../../lib/messages/protocol.ts";
import { topicProblem } from "../../../lib/messages/topics.ts";

const MAX_NAME_CHARACTERS = 1024;

export function checkEnvelope(message: IPCMessage): void {
  const { messageId, target } = message;
  checkPayloadSize(message);
  if (messageId.length > MAX_NAME_CHARACTERS || target.length > MAX_NAME_CHARACTERS)
    throw routerError("TOO_LARGE", `message_id and target can have ${MAX_NAME_CHARACTERS} characters each`);
}

export function payloadOf<Schema extends DescMessage>(
  schema: Schema,
  message: IPCMessage,
): MessageShape<Schema> {
  try {
    return fromBinary(schema, message.payload);
  } catch (error) {
    throw routerError("BAD_MESSAGE", `the payload is not an encoded ${schema.name}: ${messageOf(error)}`);
  }
}

/** A timeout of 0 means that the sender wants no reply. */
export function commandOf(message: IPCMessage, givenMs: number | null): [CommandMessage, timeoutMs: number] {
  const command = payloadOf(CommandMessageSchema, message);
  const timeoutMs = givenMs ?? command.timeoutSeconds * 1000;
  if (message.target === "") throw routerError("BAD_MESSAGE", "a command needs a target");
  if (command.command === "") throw routerError("BAD_MESSAGE", "the command's name is empty");
  if (timeoutMs < 0 || timeoutMs > MAX_REPLY_TIMEOUT_MS)
    throw routerError("BAD_MESSAGE", "a command's timeout cannot be negative, or more than a day");
  return [{ ...command, timeoutSeconds: Math.ceil(timeoutMs / 1000) }, timeoutMs];
}

export function topicOf(event: IPCMessage): string {
  const topic = payloadOf(EventMessageSchema, event).eventType;
  const problem = event.target === "" ? topicProblem(topic) : "an event goes to a topic, and takes no target";
  if (problem) throw routerError("BAD_MESSAGE", problem);
  return topic;
}

/**
 * The reply to pass on. One that is not valid becomes an error, so that its sender is not left waiting.
 * A receiver's own reason is never passed on as such: it could be mistaken for one of the router's.
 */
export function replyOf(reply: IPCMessage, from: string): IPCMessage {
  try {
    checkEnvelope(reply);
    jsonPayload(reply);
  } catch (error) {
    const message = `${from} sent a reply that is not valid: ${messageOf(error)}`;
    return errorMessage("", { reason: "COMMAND_FAILED", message });
  }
  if (reply.type === MessageType.RESPONSE) return reply;
  const { reason, message } = failureOf(reply);
  return reason === "UNKNOWN_COMMAND" || reason === "COMMAND_FAILED"
    ? errorMessage("", { reason, message })
    : errorMessage("", { reason: "COMMAND_FAILED", message: `${reason}: ${message}` });
}
