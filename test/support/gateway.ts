import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { RouterService } from "../../gen/heartwood/router/v1/router_pb.ts";
import {
  ChildKind,
  ChildState,
  EventKind,
  SupervisorService,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Authority } from "../../lib/access/authority.ts";
import { signToken } from "../../lib/access/tokens.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { addressOf } from "../../lib/instance/endpoints.ts";
import { StateFolder } from "../../lib/instance/state-folder.ts";
import { Peer } from "../../lib/rpc/client.ts";
import { duplex } from "../../lib/rpc/handlers.ts";
import { serveRpc } from "../../lib/rpc/server.ts";
import { Service } from "../../lib/service/service.ts";
import { startGateway } from "../../services/gateway/gateway.ts";
import { reservePorts } from "./ports.ts";
import { until } from "./until.ts";

/** A client of the local socket that shares no code with the gateway. */
export class SocketPeer {
  /** Frames that have not been taken yet. */
  frames = [];
  closed = false;
  #notifier = new Notifier();
  #lastId = 0;

  static async open(path, token) {
    const peer = new SocketPeer();
    peer.socket = connect(path).on("error", () => {});
    onTestFinished(() => void peer.socket.destroy());
    let unread = Buffer.alloc(0);
    peer.socket.on("data", (chunk) => {
      unread = Buffer.concat([unread, chunk]);
      while (unread.length >= 4 && unread.length >= 4 + unread.readUInt32LE()) {
        peer.frames.push(JSON.parse(unread.subarray(4, 4 + unread.readUInt32LE())));
        unread = unread.subarray(4 + unread.readUInt32LE());
      }
      peer.#notifier.notify();
    });
    peer.socket.on("close", () => {
      peer.closed = true;
      peer.#notifier.notify();
    });
    await once(peer.socket, "connect");
    if (token !== undefined) {
      peer.write({ token });
      peer.greeting = await peer.next();
    }
    return peer;
  }

  write(frame) {
    const body = Buffer.isBuffer(frame) ? frame : Buffer.from(JSON.stringify(frame));
    this.socket.write(Buffer.concat([Buffer.from(Uint32Array.of(body.length).buffer), body]));
  }

  /** Takes the first frame that passes the test. */
  async next(test = () => true) {
    await this.#notifier.until(() => this.closed || this.frames.some(test));
    if (!this.frames.some(test)) throw new Error("The socket closed first");
    return this.frames.splice(this.frames.findIndex(test), 1)[0];
  }

  /** Sends a message, and takes its answer. */
  ask(message) {
    const id = String(++this.#lastId);
    this.write({ ...message, message_id: id });
    return this.next((frame) => frame.correlation_id === id);
  }

  command(target, command, args = {}, timeout_seconds = 0) {
    return this.ask({ type: "COMMAND", target, payload: { command, args, timeout_seconds } });
  }

  control(command, args) {
    return this.command("system/gateway", command, args);
  }

  reply(command, payload, type = "RESPONSE") {
    this.write({ type, correlation_id: command.message_id, payload });
  }
}

/** A real gateway in the test's own process, with stand-ins for its peers that the test controls. */
export class GatewayRig {
  /** What the stand-in supervisor lists. */
  children = [];
  /** What the stand-in collector has been sent. */
  relayed = [];
  #probes = [];
  #events = 0;
  #notifier = new Notifier();

  static async start({ paths = [], supervisor = true } = {}) {
    const rig = new GatewayRig();
    rig.endpoints = { bind: "127.0.0.1", basePort: await reservePorts() };
    rig.url = `http://127.0.0.1:${rig.endpoints.basePort}`;
    rig.folder = StateFolder.create(mkdtempSync(join(tmpdir(), "heartwood-test-")));
    onTestFinished(() => rmSync(rig.folder.path, { recursive: true, force: true }));
    rig.folder.ensureSecret();
    for (const path of paths) rig.list(path);
    if (supervisor) await rig.startSupervisor();
    const output = { write: () => {} };
    const service = new Service({ name: "gateway", folder: rig.folder, endpoints: rig.endpoints, output });
    let finish = () => {};
    onTestFinished(async () => {
      await service.close();
      finish();
    });
    finish = await startGateway(service);
    const peer = new Peer({
      name: "gateway",
      address: addressOf(rig.endpoints, "gateway"),
      token: rig.token(),
    });
    onTestFinished(() => peer.close());
    rig.router = peer.client(RouterService);
    return rig;
  }

  token(caller = { scope: "admin" }) {
    return signToken(this.folder.secret(), caller);
  }

  /** Adds or changes a child, with no event to tell of it. */
  list(path, fields = {}) {
    this.children = this.children.filter((child) => child.path !== path);
    this.children.push({
      path,
      run: 1,
      pid: 2,
      kind: ChildKind.PROCESS,
      state: ChildState.RUNNING,
      ...fields,
    });
  }

  announce() {
    this.#events += 1;
    this.#notifier.notify();
  }

  probe(probe) {
    this.#probes.push({ probe });
    this.#notifier.notify();
  }

  /** Connects to the local socket as a child, which is in the tree from then on. */
  child(path, run = 1) {
    if (!this.children.some((child) => child.path === path)) this.list(path, { run });
    return SocketPeer.open(this.folder.socket, this.token({ scope: "child", path, run }));
  }

  async metrics() {
    return (await fetch(`${this.url}/metrics`)).text();
  }

  untilMetric(line) {
    return until(`the metrics have ${line}`, async () => (await this.metrics()).includes(`\n${line}\n`));
  }

  async startSupervisor(handlers = {}) {
    const takeEvent = () =>
      this.#events > 0 && this.#events-- ? { events: [{ kind: EventKind.NOTICE }] } : undefined;
    this.supervisor = await this.#serve("supervisor", SupervisorService, {
      listChildren: ({ onlyPaths }) => ({
        children: this.children.filter(({ path }) => onlyPaths.length === 0 || onlyPaths.includes(path)),
      }),
      watchEvents: (_, { signal }) => this.#notifier.stream(takeEvent, signal),
      recordLostCommands: () => ({}),
      ...handlers,
    });
  }

  async startCollector() {
    this.collector = await this.#serve("heartbeat-collector", HeartbeatService, {
      relay: (requests, { signal }) =>
        duplex(
          requests,
          signal,
          (request) => void this.relayed.push(request),
          (over) => this.#notifier.stream(() => this.#probes.shift(), over),
        ),
    });
  }

  async #serve(name, service, handlers) {
    const server = await serveRpc(
      { service, access: { listChildren: ["read"] }, handlers },
      {
        address: addressOf(this.endpoints, name),
        authority: new Authority(this.folder.secret()),
        onInternalError: () => {},
      },
    );
    onTestFinished(() => server.close());
    return server;
  }
}
