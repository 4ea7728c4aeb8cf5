import type { Metrics } from "../../../../lib/service/metrics.ts";
import type { TreeReader } from "../../state/driver.ts";
import type { HeldSockets } from "./held-sockets.ts";

export function measureSockets(metrics: Metrics, driver: TreeReader, sockets: HeldSockets): void {
  metrics.gauges(
    "heartwood_child_socket_held",
    "1 while Heartwood holds this address of the child's `listen`, and otherwise 0.",
    ["path", "address"],
    () => {
      const held = new Set(sockets.all.map(({ name }) => name));
      return [...driver.tree.nodes.values()]
        .filter(({ spec }) => spec.kind === "process")
        .flatMap(({ spec: { path }, lastRun }) =>
          sockets
            .namesAt(path, lastRun)
            .map((address) => [{ path, address }, Number(held.has(address))] as const),
        );
    },
  );
  metrics.gauges(
    "heartwood_socket_wait_seconds",
    "How long connections have waited unaccepted on a held socket. Brief waits count as 0.",
    ["address"],
    () =>
      sockets.all.map(({ name, queue }) => [
        { address: name },
        (queue.stalledMs(driver.clock.nowMs()) ?? 0) / 1000,
      ]),
  );
}
