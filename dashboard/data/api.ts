import { type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { PoolService } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { scopeOf } from "./session.ts";

/** A read that takes longer has failed. */
export const READ_TIMEOUT_MS = 8000;

export interface Api {
  readonly supervisor: Client<typeof SupervisorService>;
  readonly collector: Client<typeof HeartbeatService>;
  readonly restarts: Client<typeof RestartService>;
  readonly pools: Client<typeof PoolService>;
  readonly canControl: boolean;
}

export function createApi(token: string): Api {
  const transport = createConnectTransport({
    baseUrl: location.origin,
    useBinaryFormat: true,
    interceptors: [
      (next) => (request) => {
        request.header.set("authorization", `Bearer ${token}`);
        return next(request);
      },
    ],
  });
  return {
    supervisor: createClient(SupervisorService, transport),
    collector: createClient(HeartbeatService, transport),
    restarts: createClient(RestartService, transport),
    pools: createClient(PoolService, transport),
    canControl: scopeOf(token) === "admin",
  };
}

/** Every page of a list call, in order. */
export async function allPages<Page extends { nextPageToken: string }>(
  fetchPage: (pageToken: string) => Promise<Page>,
): Promise<Page[]> {
  const pages = [await fetchPage("")];
  for (let next = pages[0]?.nextPageToken; next; next = pages.at(-1)?.nextPageToken)
    pages.push(await fetchPage(next));
  return pages;
}

export function hasCode(error: unknown, code: Code): boolean {
  return ConnectError.from(error).code === code;
}

/** Why a call failed, for people. */
export function problemOf(error: unknown): string {
  const { code, cause, rawMessage } = ConnectError.from(error);
  if (cause instanceof TypeError) return "the gateway cannot be reached";
  if (code === Code.DeadlineExceeded) return "no answer came in time";
  // What follows is the transport's own account, which helps nobody here.
  return rawMessage.replace(/(cannot be reached):.*/s, "$1");
}
