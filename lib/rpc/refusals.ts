// The errors that a handler throws most often, one for each gRPC status.
import { RpcError, Status } from "./errors.ts";

function withStatus(code: Status): (reason: string, message: string) => RpcError {
  return (reason, message) => new RpcError(code, reason, message);
}

export const invalid = withStatus(Status.INVALID_ARGUMENT);
/** The request is well formed, but the present state does not allow it. */
export const refusal = withStatus(Status.FAILED_PRECONDITION);
export const notFound = withStatus(Status.NOT_FOUND);
export const denied = withStatus(Status.PERMISSION_DENIED);
export const exhausted = withStatus(Status.RESOURCE_EXHAUSTED);
export const unavailable = withStatus(Status.UNAVAILABLE);
