import { tlsIn } from "../lib/access/tls.ts";
import { addressVariable, type ServiceName } from "../lib/instance/endpoints.ts";
import { Peer } from "../lib/rpc/client.ts";

/** What the supervisor tells a child about itself. */
export interface Identity {
  readonly path: string;
  readonly run: number;
  readonly replica: number | undefined;
  /** Undefined when no heartbeats are expected. */
  readonly heartbeatIntervalMs: number | undefined;
  readonly collector: Peer;
  readonly gateway: Peer;
  readonly pools: Peer;
  readonly supervisor: Peer;
}

/** Undefined outside Heartwood. A peer connects at its first call. */
export function identityIn(env: NodeJS.ProcessEnv): Identity | undefined {
  const { HEARTWOOD_PATH: path, HEARTWOOD_TOKEN: token } = env;
  const needed: ServiceName[] = ["heartbeat-collector", "gateway", "pool-manager"];
  if (!path || !token || !needed.every((name) => env[addressVariable(name)])) return undefined;
  const peer = (name: ServiceName): Peer =>
    new Peer({ name, address: env[addressVariable(name)] ?? "", tls: tlsIn(env), token });
  const intervalMs = Number(env.HEARTWOOD_HEARTBEAT_INTERVAL) * 1000;
  return {
    path,
    run: Number(env.HEARTWOOD_RUN),
    replica: Number(env.HEARTWOOD_REPLICA) || undefined,
    heartbeatIntervalMs: intervalMs > 0 ? intervalMs : undefined,
    collector: peer("heartbeat-collector"),
    gateway: peer("gateway"),
    pools: peer("pool-manager"),
    supervisor: peer("supervisor"),
  };
}
