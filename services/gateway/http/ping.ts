import type { IncomingMessage, ServerResponse } from "node:http";
import { create } from "@bufbuild/protobuf";
import { HeartbeatMessageSchema } from "../../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { verifyToken } from "../../../lib/access/tokens.ts";
import { parseDuration } from "../../../lib/config/units.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Relay } from "../heartbeats/relay.ts";
import { answerJobPing } from "./job-ping.ts";
import { sendText } from "./respond.ts";

const METHODS = ["GET", "POST", "HEAD"];

/** The token and what follows it, if this is the path of a ping URL. */
export function parsePing(path: string): { token: string; action: string } | undefined {
  const [, token, action = ""] = /^\/ping\/([^/]+)(\/.*?)??\/?$/.exec(path) ?? [];
  return token === undefined ? undefined : { token, action };
}

export function answerPing(
  request: IncomingMessage,
  response: ServerResponse,
  { token, action }: { token: string; action: string },
  service: Service,
  relay: Relay,
): void {
  const caller = verifyToken(service.secret, token);
  const busyMs = action === "" ? 0 : parseDuration(/^\/busy\/(.*)$/.exec(action)?.[1]);
  if (!METHODS.includes(request.method ?? "")) {
    sendText(response, 405, "A ping is a GET, POST or HEAD.", { allow: METHODS.join(", ") });
  } else if (caller?.scope !== "ping") {
    sendText(response, 401, "This is not one of this instance's ping URLs. Use $HEARTWOOD_PING_URL.");
  } else if (caller.path.startsWith("jobs/") && (caller.run === 0 || busyMs === undefined)) {
    void answerJobPing(response, service, caller, action);
  } else if (busyMs !== undefined) {
    const beat = { processId: caller.path, timestamp: BigInt(Date.now()), busySeconds: busyMs / 1000 };
    relay.add(caller, create(HeartbeatMessageSchema, beat), "ping");
    sendText(response, 200, "OK");
  } else if (/^\/busy(\/|$)/.test(action)) {
    sendText(response, 400, "/busy/ must be followed by a duration, such as 90s, 3m or 1h.");
  } else {
    sendText(response, 404, "A ping URL is used as it is, or with /busy/DURATION added.");
  }
}
