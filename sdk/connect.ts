import { resolve } from "node:path";
import { HeartbeatService } from "../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { PoolService } from "../gen/heartwood/pool/v1/pool_pb.ts";
import { RestartService } from "../gen/heartwood/restart/v1/restart_pb.ts";
import { RouterService } from "../gen/heartwood/router/v1/router_pb.ts";
import { SupervisorService } from "../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { InstanceClient, type Target, targetAt, targetIn } from "../lib/client/instance.ts";
import { StateFolder } from "../lib/instance/state-folder.ts";
import type { Client } from "../lib/rpc/client.ts";
import { checkKeys, invalid } from "./options.ts";
import { Tasks } from "./tasks.ts";

export interface ConnectOptions {
  /** HOST:PORT, with the instance's base port. In a child, the default is its own instance. */
  readonly address?: string;
  /** The state folder of an instance on this machine. The default is $HEARTWOOD_STATE_DIR, or else ./.heartwood. */
  readonly stateDir?: string;
  /** The default is $HEARTWOOD_TOKEN with an address, and the admin token with a state folder. */
  readonly token?: string;
  /**
   * The paths of PEM files: whom to trust, and what to show under mutual TLS. The defaults are
   * $HEARTWOOD_TLS_CA, _CERT and _KEY with an address, and the instance's own with a state folder.
   */
  readonly tls?: { readonly ca?: string; readonly cert?: string; readonly key?: string };
}

/** A typed client for each service. Every call has a deadline and a breaker, and fails with an RpcError. */
export interface Heartwood {
  readonly supervisor: Client<typeof SupervisorService>;
  readonly heartbeats: Client<typeof HeartbeatService>;
  readonly restarts: Client<typeof RestartService>;
  readonly pools: Client<typeof PoolService>;
  readonly router: Client<typeof RouterService>;
  readonly tasks: Tasks;
  /** Frees the connections. Only a call in progress keeps a program alive. */
  close(): void;
}

function locate({ address, stateDir, token, tls }: ConnectOptions): Target {
  const { env } = process;
  if (address !== undefined && stateDir !== undefined)
    throw new TypeError("give address or stateDir, not both");
  const remote = stateDir === undefined ? (address ?? env.HEARTWOOD_ADDRESS) : undefined;
  if (remote !== undefined) {
    const target = /:\d+\/?$/.test(remote) && targetAt(remote, { token, tls });
    if (!target) throw invalid("address", "HOST:PORT, such as 127.0.0.1:7700", remote);
    // An empty `tls` asks for TLS with the public authorities.
    return { ...target, endpoints: { ...target.endpoints, tls: target.endpoints.tls ?? tls } };
  }
  const folder = new StateFolder(resolve(stateDir ?? env.HEARTWOOD_STATE_DIR ?? ".heartwood"));
  const target = targetIn(folder, { token, tls });
  if (target) return target;
  throw new Error(`Heartwood has never run in ${folder.path}; give connect() a stateDir or an address`);
}

/** Clients for one instance. Each connects at its first call, and again whenever it must. */
export function connect(options: ConnectOptions = {}): Heartwood {
  checkKeys("connect", options, ["address", "stateDir", "token", "tls"]);
  checkKeys("connect's tls", options.tls ?? {}, ["ca", "cert", "key"]);
  if (
    Object.values(options.tls ?? {}).some(
      (file) => file !== undefined && (typeof file !== "string" || file.includes("-----BEGIN")),
    )
  )
    throw new TypeError("tls takes the paths of files, not their content");
  const instance = new InstanceClient(locate(options));
  const pools = instance.peer("pool-manager").client(PoolService);
  return {
    supervisor: instance.peer("supervisor").client(SupervisorService),
    heartbeats: instance.peer("heartbeat-collector").client(HeartbeatService),
    restarts: instance.peer("restart-manager").client(RestartService),
    pools,
    router: instance.peer("gateway").client(RouterService),
    tasks: new Tasks(() => pools),
    close: () => instance.close(),
  };
}
