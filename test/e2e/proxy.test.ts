import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { Authority } from "../support/certificates.ts";
import { httpServer } from "../support/http.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

test("webhooks and deadman_url go through the proxy, and quick sweeps make no more pings", async (context) => {
  const { cert, key, ca } = new Authority(context).issue(["hooks.invalid"]);
  const told = [];
  const hook = createServer(
    { cert: readFileSync(cert), key: readFileSync(key) },
    async (request, response) => {
      told.push((await json(request)).text);
      response.end();
    },
  );
  const asked = [];
  const note = ({ method, url, headers }) => asked.push(`${method} ${url} ${headers["proxy-authorization"]}`);
  const proxy = await httpServer((request, _, response) => {
    note(request);
    response.end();
  });
  proxy.server.on("connect", (request, socket) => {
    note(request);
    onTestFinished(() => socket.destroy());
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    hook.emit("connection", socket);
  });
  const project = await Project.create({
    env: { http_proxy: proxy.url },
    children: { web: { command: "exit 1", restart: { max_restarts: 0 } } },
    heartbeat: { check_interval: "100ms" },
    incidents: { sinks: { webhook: "https://hooks.invalid/hook" } },
    deadman_url: "http://monitor.invalid/ping",
  });
  const https_proxy = proxy.url.replace("//", "//user:p%40ss@");
  Object.assign(project.env, { https_proxy, no_proxy: "", NO_PROXY: "", NODE_EXTRA_CA_CERTS: ca });
  await project.up();

  await until("both have been called", () => told.length === 1 && asked.length >= 2);
  expect(told).toEqual([expect.stringContaining("Incident opened for web")]);
  const collector = project.client("heartbeat-collector", HeartbeatService);
  for (let sweeps = 0; sweeps < 10; sweeps++) await collector.sweep({});
  expect(asked.sort()).toEqual([
    `CONNECT hooks.invalid:443 Basic ${btoa("user:p@ss")}`,
    "GET http://monitor.invalid/ping undefined",
  ]);
});
