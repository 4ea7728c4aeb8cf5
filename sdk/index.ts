export * as heartbeatV1 from "../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
export * as poolV1 from "../gen/heartwood/pool/v1/pool_pb.ts";
export * as restartV1 from "../gen/heartwood/restart/v1/restart_pb.ts";
export * as routerV1 from "../gen/heartwood/router/v1/router_pb.ts";
export * as supervisorV1 from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
export * as ipc from "../gen/openclaw/ipc/ipc_messages_pb.ts";
export type { Fields } from "../lib/messages/protocol.ts";
export type { CallOptions, Client } from "../lib/rpc/client.ts";
export { RpcError, Status } from "../lib/rpc/errors.ts";
export type { SpendOptions } from "../lib/spend/report.ts";
export type { TaskContext, TaskFunction } from "../lib/tasks/context.ts";
export {
  type CircuitBreaker,
  type CircuitBreakerOptions,
  CircuitOpenError,
  circuitBreaker,
} from "./circuit-breaker.ts";
export type { Component, ComponentState } from "./components.ts";
export { type ConnectOptions, connect, type Heartwood } from "./connect.ts";
export type { SelfReport } from "./heartbeats/builder.ts";
export type { CommandHandler, EventHandler } from "./messages/messenger.ts";
export type { Duration } from "./options.ts";
export { type Supervised, type SupervisedOptions, supervised } from "./supervised.ts";
export {
  type ResultOptions,
  type SubmitOptions,
  TaskFailedError,
  type TaskSelection,
  type Tasks,
} from "./tasks.ts";
