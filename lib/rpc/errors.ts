// The library's declarations lead here, and this package is far smaller than nice-grpc.
import { Status } from "nice-grpc-common";

export { Status };

/** The trailer that carries an error's reason. */
export const REASON_TRAILER = "heartwood-reason";

/** The one error of every call, on both sides. Programs match on `reason`; `message` is for people. */
export class RpcError extends Error {
  override readonly name = "RpcError";
  readonly code: Status;
  readonly reason: string;

  constructor(code: Status, reason: string, message: string) {
    super(message);
    this.code = code;
    this.reason = reason;
  }
}

/** Reasons that the client gives when the peer gave no answer. Only these count against a breaker. */
export const NO_ANSWER = {
  unreachable: "UNREACHABLE",
  handshakeFailed: "TLS_FAILED",
  timedOut: "TIMED_OUT",
  breakerOpen: "BREAKER_OPEN",
} as const;

export function isNoAnswer(error: unknown): error is RpcError {
  return error instanceof RpcError && Object.values<string>(NO_ANSWER).includes(error.reason);
}

/** Whether the service is away or cannot serve for now, as opposed to refusing the call. */
export function isInterruption(error: unknown): boolean {
  return isNoAnswer(error) || (error instanceof RpcError && error.code === Status.UNAVAILABLE);
}

/** The client's reason for a call that was refused, and for which it has since found a newer token. */
export const SECRET_REPLACED = "SECRET_REPLACED";
