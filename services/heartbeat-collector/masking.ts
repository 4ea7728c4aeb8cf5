// A heartbeat's text is the child's own, and may hold its secrets.
import type { HeartbeatMessage } from "../../gen/openclaw/ipc/ipc_messages_pb.ts";
import type { Reported } from "./core/components.ts";

export type Mask = (text: string) => string;

/** Clients act on these, whatever variable happens to hold one too. */
const HEALTH_WORDS = ["healthy", "degraded", "critical"];

export function maskComponent<T extends Reported>(component: T, mask: Mask): T {
  const { name, type, description, lastError } = component;
  return {
    ...component,
    name: mask(name),
    type: mask(type),
    description: mask(description),
    lastError: mask(lastError),
  };
}

export function maskHeartbeat(heartbeat: HeartbeatMessage, path: string, mask: Mask): HeartbeatMessage {
  const { processId, processType, processName, health, status, customMetrics, components } = heartbeat;
  return {
    ...heartbeat,
    processId: processId === path ? path : mask(processId),
    processType: mask(processType),
    processName: mask(processName),
    health: HEALTH_WORDS.includes(health.toLowerCase()) ? health : mask(health),
    status: Object.fromEntries(Object.entries(status).map(([key, value]) => [mask(key), mask(value)])),
    customMetrics: Object.fromEntries(
      Object.entries(customMetrics).map(([key, value]) => [mask(key), value]),
    ),
    components: components.map((component) => maskComponent(component, mask)),
  };
}
