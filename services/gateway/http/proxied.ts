import type { DescService } from "@bufbuild/protobuf";
import { HeartbeatService } from "../../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { PoolService } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { RestartService } from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { RouterService } from "../../../gen/heartwood/router/v1/router_pb.ts";
import { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import type { ServiceName } from "../../../lib/instance/endpoints.ts";

/** The services whose RPCs the gateway serves over Connect. */
export const PROXIED: readonly (readonly [ServiceName, DescService])[] = [
  ["supervisor", SupervisorService],
  ["heartbeat-collector", HeartbeatService],
  ["restart-manager", RestartService],
  ["pool-manager", PoolService],
  ["gateway", RouterService],
];
