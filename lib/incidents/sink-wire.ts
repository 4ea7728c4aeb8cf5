// Reads a sink from the message in which the supervisor sends it.
import {
  type Sink as WireSink,
  SinkType as WireSinkType,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { capitals, wordOf } from "../rpc/enums.ts";
import { toMs } from "../rpc/time.ts";
import { CHAT_TYPES, SINK_TYPES, type Sink, type SinkType } from "./sink.ts";

export function sinkTypeCode(type: SinkType | undefined): WireSinkType {
  return type ? WireSinkType[capitals(type)] : WireSinkType.UNSPECIFIED;
}

export function sinkOf({ id, owners, type: code, target }: WireSink): Sink {
  const type = wordOf(SINK_TYPES, WireSinkType, code);
  const chatType = wordOf(CHAT_TYPES, WireSinkType, code);
  if (target.case === "webhook") {
    const { url, proxy, secret } = target.value;
    return { id, owners, kind: "webhook", url, proxy, secret };
  }
  if (target.case === "pool")
    return { id, owners, kind: "pool", pool: target.value.pool, task: target.value.task };
  if (target.case === "command") {
    const { argv, script, cwd, env, timeout } = target.value;
    return { id, owners, kind: "command", command: script || argv, cwd, env, timeoutMs: toMs(timeout) ?? 0 };
  }
  if (target.case === "chat" && chatType) {
    const { url, proxy, token, chat } = target.value;
    return { id, owners, kind: chatType, url, proxy, token, chat };
  }
  const problem = target.case === "problem" ? target.value : "this version does not know its type";
  return { id, owners, kind: "unusable", type, problem };
}
