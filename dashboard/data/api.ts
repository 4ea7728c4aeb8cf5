import type { DescService } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { PoolService } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { eachPage } from "../../lib/client/paging.ts";
import { NO_ANSWER, REASON_TRAILER } from "../../lib/rpc/errors.ts";
import { claimsOf } from "../model/token.ts";

/** A read that takes longer has failed. */
export const READ_TIMEOUT_MS = 8000;

/** After any other failure, a change may have been made all the same. */
const REFUSALS = [
  Code.InvalidArgument,
  Code.NotFound,
  Code.AlreadyExists,
  Code.PermissionDenied,
  Code.ResourceExhausted,
  Code.FailedPrecondition,
  Code.Unauthenticated,
];

export interface Api {
  readonly supervisor: Client<typeof SupervisorService>;
  readonly collector: Client<typeof HeartbeatService>;
  readonly restarts: Client<typeof RestartService>;
  readonly pools: Client<typeof PoolService>;
  readonly canControl: boolean;
}

export function createApi(token: string): Api {
  const clientOf = <Service extends DescService>(name: string, service: Service): Client<Service> => {
    const intercept: Interceptor = (next) => async (request) => {
      request.header.set("authorization", `Bearer ${token}`);
      try {
        return await next(request);
      } catch (error) {
        const { code, metadata } = ConnectError.from(error);
        const isAway = Object.values<string | null>(NO_ANSWER).includes(metadata.get(REASON_TRAILER));
        // The gateway's message is its transport's own account, which helps nobody here.
        throw isAway ? new ConnectError(`the ${name} does not answer`, code) : error;
      }
    };
    const options = { baseUrl: location.origin, useBinaryFormat: true, interceptors: [intercept] };
    return createClient(service, createConnectTransport(options));
  };
  return {
    supervisor: clientOf("supervisor", SupervisorService),
    collector: clientOf("heartbeat-collector", HeartbeatService),
    restarts: clientOf("restart-manager", RestartService),
    pools: clientOf("pool-manager", PoolService),
    canControl: claimsOf(token)?.scope === "admin",
  };
}

export interface Listed<Item> {
  readonly items: readonly Item[];
  /** Whether the list goes on past these. */
  readonly hasMore: boolean;
}

/** The first `limit` items of a list call, over as many pages as that takes. */
export async function firstItems<Page extends { nextPageToken: string }, Item>(
  limit: number,
  fetchPage: (paging: { pageToken: string; pageSize: number }) => Promise<Page>,
  itemsOf: (page: Page) => readonly Item[],
): Promise<Listed<Item>> {
  const items: Item[] = [];
  for await (const page of eachPage((pageToken) =>
    fetchPage({ pageToken, pageSize: Math.min(limit, 1000) }),
  )) {
    items.push(...itemsOf(page));
    if (items.length >= limit)
      return { items: items.slice(0, limit), hasMore: page.nextPageToken !== "" || items.length > limit };
  }
  return { items, hasMore: false };
}

export function hasCode(error: unknown, code: Code): boolean {
  return ConnectError.from(error).code === code;
}

export function isRefusal(error: unknown): boolean {
  return REFUSALS.includes(ConnectError.from(error).code);
}

/** Why a call failed, for people. */
export function failureOf(error: unknown): string {
  const { code, cause, rawMessage } = ConnectError.from(error);
  if (cause instanceof TypeError) return "the gateway cannot be reached";
  return code === Code.DeadlineExceeded ? "no answer came in time" : rawMessage;
}
