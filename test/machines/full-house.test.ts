// Idle connections, more than each listener takes, keep out neither the services nor the operator.
import { once } from "node:events";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { SERVICE_NAMES } from "../../lib/instance/endpoints.ts";
import { CONNECTION_LIMITS } from "../../lib/rpc/connection-limiter.ts";
import { MAX_CONNECTIONS } from "../../services/gateway/router/router.ts";
import { SocketPeer } from "../support/gateway.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const EXTRA = 50;

/** The connections that are still open, of those that it made. */
async function crowd(count, ...address) {
  const open = new Set();
  onTestFinished(() => {
    for (const socket of open) socket.destroy();
  });
  let made = 0;
  const add = () => {
    const socket = connect(...address).on("close", () => open.delete(socket));
    open.add(socket.on("error", () => {}).resume());
    // A local socket whose backlog is full answers EAGAIN.
    return once(socket, "connect").then(
      () => made++,
      (error) => expect(error.code).toBe("EAGAIN"),
    );
  };
  while (made < count) await Promise.all(Array.from({ length: Math.min(count - made, 200) }, add));
  return open;
}

test("with every port and then the local socket full, the instance goes on working", {
  timeout: 300_000,
}, async () => {
  const project = await Project.start({
    children: { idle: { command: "sleep 600" } },
    worker_pools: { echo: { exec: ["cat"], min_workers: 1, max_workers: 1 } },
  });
  const watching = project.supervisor.watchEvents({})[Symbol.asyncIterator]();
  await watching.next();
  const houses = [];
  for (const name of SERVICE_NAMES) {
    for (const protocol of ["grpc", "http"]) {
      const [host, port] = project.address(name, protocol).split(":");
      const open = await crowd(CONNECTION_LIMITS.anonymous + EXTRA, Number(port), host);
      await until(`${name} has shed the extra ones`, () => open.size <= CONNECTION_LIMITS.anonymous);
      houses.push(open);
    }
  }
  await project.untilReplaced(await project.kill("idle"));
  // A stream that was open before goes on, and a service that starts now finds its peers.
  while (!(await watching.next()).value.events.some(({ message }) => message.includes("SIGKILL")));
  await project.untilReplaced(await project.kill("system/pool-manager"));
  expect(await project.ok("task", "submit", "echo", "it", "--data", "7", "--wait")).toBe("7\n");
  expect(await project.metrics("gateway")).toContain("heartwood_build_info");
  for (const open of houses) for (const socket of open) socket.destroy();

  const path = project.path(".heartwood/router.sock");
  const open = await crowd(MAX_CONNECTIONS + EXTRA, path);
  await until("the strangers have been sent away", () => open.size === 0, 120_000);
  expect((await SocketPeer.open(path, project.token)).greeting.type).toBe("RESPONSE");
});
