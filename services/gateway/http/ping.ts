import type { IncomingMessage, ServerResponse } from "node:http";
import { create } from "@bufbuild/protobuf";
import { JobPing } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { HeartbeatMessageSchema } from "../../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { parseDuration } from "../../../lib/config/units.ts";
import { RpcError } from "../../../lib/rpc/errors.ts";
import type { Service } from "../../../lib/service/service.ts";
import type { Relay } from "../heartbeats/relay.ts";
import { answerJobPing } from "./job-ping.ts";
import { pingFormOf } from "./ping-forms.ts";
import type { RepeatedPings } from "./repeated-pings.ts";
import { sendOk, sendText } from "./respond.ts";
import { answerSelfRequest, isSelfRequest } from "./self.ts";
import { answerSpend } from "./spend.ts";

const METHODS = ["GET", "POST", "HEAD"];

/** The token and what follows it, if this is the path of a ping URL. */
export function parsePing(path: string): { token: string; action: string } | undefined {
  const [, token, action = ""] = /^\/ping\/([^/]+)(\/.*?)??\/?$/.exec(path) ?? [];
  return token === undefined ? undefined : { token, action };
}

function isWatchedJob({ path, run }: { path: string; run: number }): boolean {
  return path.startsWith("jobs/") && run === 0;
}

export function answerPing(
  request: IncomingMessage,
  response: ServerResponse,
  { token, action }: { token: string; action: string },
  service: Service,
  relay: Relay,
  repeated: RepeatedPings,
): void {
  const caller = service.authority.identify(token);
  const busyMs = action === "" ? 0 : parseDuration(/^\/busy\/(.*)$/.exec(action)?.[1]);
  const form = pingFormOf(action);
  if (!METHODS.includes(request.method ?? "")) {
    sendText(response, 405, "A ping is a GET, POST or HEAD.", { allow: METHODS.join(", ") });
  } else if (caller instanceof RpcError && caller.reason === "REMOVED_CHILD") {
    sendText(response, 401, `The ping was refused: ${caller.message}.`);
  } else if (caller instanceof RpcError || caller.scope !== "ping") {
    sendText(response, 401, "This is not one of this instance's ping URLs. Use $HEARTWOOD_PING_URL.");
  } else if (/^\/spend(\/|$)/.test(action)) {
    void answerSpend(request, response, service, caller.path, action);
  } else if (action === "/v1/metrics") {
    void import("../otlp/receive.ts").then(({ answerExport }) =>
      answerExport(request, response, service, caller),
    );
  } else if (isSelfRequest(action)) {
    void answerSelfRequest(request, response, service, caller, action);
  } else if (busyMs === undefined && /^\/busy(\/|$)/.test(action)) {
    sendText(response, 400, "/busy/ must be followed by a duration, such as 90s, 3m or 1h.");
  } else if (!form && (busyMs === undefined || isWatchedJob(caller))) {
    const forms = `/start, /fail, /log, /spend/METER/AMOUNT${isWatchedJob(caller) ? "" : ", /busy/DURATION, /rest/DURATION, /restart"} or an exit status from /0 to /255`;
    sendText(response, 404, `This ping URL is used as it is, or with ${forms} added.`);
  } else if (form && (isWatchedJob(caller) || (caller.path.startsWith("jobs/") && busyMs === undefined))) {
    void answerJobPing(response, service, caller, form);
  } else if (action === "") {
    relay.add(caller, undefined, "ping");
    repeated.allow(request, response, token);
    sendOk(response);
  } else {
    const beat = create(HeartbeatMessageSchema, {
      processId: caller.path,
      timestamp: BigInt(Date.now()),
      busySeconds: (busyMs ?? 0) / 1000,
      health: form?.ping === JobPing.FAIL ? "degraded" : "",
    });
    if (form?.ping !== JobPing.LOG) relay.add(caller, beat, "ping");
    sendOk(response);
  }
}
