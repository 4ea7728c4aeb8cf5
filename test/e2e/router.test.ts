import { statSync } from "node:fs";
import { toJson } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { describe, expect, onTestFinished, test } from "vitest";
import { ChildKind, ChildState, Role } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Notifier } from "../../lib/async/notifier.ts";
import { Status } from "../../lib/rpc/errors.ts";
import { toDuration } from "../../lib/rpc/time.ts";
import { GatewayRig, SocketPeer } from "../support/gateway.ts";
import { until } from "../support/until.ts";

const failure = (reason, text = "") => ({
  type: "ERROR",
  payload: { reason, message: expect.stringContaining(text) },
});
const errorOf = (call) => call.catch((error) => error);
const event = (event_type, data = {}) => ({ type: "EVENT", payload: { event_type, data } });

async function receiver(rig, path, run = 1, window = "1") {
  const peer = await rig.child(path, run);
  expect(await peer.control("receive", { window })).toMatchObject({ type: "RESPONSE" });
  return peer;
}

describe("commands", () => {
  test("a reply finds its request though senders use the same ids, and a source cannot be forged", async () => {
    const rig = await GatewayRig.start({ paths: ["a", "b", "server"] });
    const [server, a, b] = [
      await receiver(rig, "server", 1, "2"),
      await rig.child("a"),
      await rig.child("b"),
    ];
    expect(a.greeting).toMatchObject({ type: "RESPONSE", payload: { name: "a" } });
    const payload = { command: "who", args: { é: "ü" }, timeout_seconds: 60 };
    const answers = [a, b].map((peer) =>
      peer.ask({ type: "COMMAND", target: "server", source: "boss", payload }),
    );
    const commands = [await server.next(), await server.next()];
    expect(commands[0].payload).toEqual(payload);
    // Only its holder can answer a command.
    b.reply(commands[0], "forged");
    await b.control("ping");
    for (const command of commands.reverse()) server.reply(command, { you: [command.source] });
    expect(await Promise.all(answers)).toMatchObject([
      { type: "RESPONSE", source: "server", payload: { you: ["a"] } },
      { type: "RESPONSE", source: "server", payload: { you: ["b"] } },
    ]);
  });

  test("SendCommand returns the reply, or the receiver's error, which cannot pass for the router's", async () => {
    const rig = await GatewayRig.start({ paths: ["server"] });
    const server = await receiver(rig, "server");
    const answerWith = async (payload, type) => {
      const answer = errorOf(rig.router.sendCommand({ target: "server", command: "go" }));
      const command = await server.next();
      expect(command).toMatchObject({ source: "system/admin", payload: { timeout_seconds: 30 } });
      server.reply(command, payload, type);
      return answer;
    };
    const nested = (levels) => JSON.parse(`${'{"a":'.repeat(levels)}1${"}".repeat(levels)}`);
    expect(toJson(ValueSchema, (await answerWith(nested(32))).result)).toEqual(nested(32));
    expect(await answerWith(nested(33))).toMatchObject({
      reason: "COMMAND_FAILED",
      message: expect.stringContaining("nest"),
    });
    expect(await answerWith("no luck", "ERROR")).toMatchObject({
      reason: "COMMAND_FAILED",
      message: "no luck",
    });
    expect(await answerWith({ reason: "UNKNOWN_COMMAND", message: "?" }, "ERROR")).toMatchObject({
      code: Status.UNIMPLEMENTED,
    });
    expect(await answerWith({ reason: "UNREACHABLE", message: "db" }, "ERROR")).toMatchObject({
      reason: "COMMAND_FAILED",
      message: "UNREACHABLE: db",
    });
  });

  test("an unknown target, a full mailbox and a timeout each have their own error", async () => {
    const rig = await GatewayRig.start({ paths: ["app/loop.1"] });
    rig.list("system/supervisor", { role: Role.SUPERVISOR_SERVICE });
    rig.list("app", { kind: ChildKind.SUPERVISOR });
    const send = (target, more) => errorOf(rig.router.sendCommand({ target, command: "go", ...more }));
    for (const target of ["nobody", "system/supervisor"])
      expect(await send(target)).toMatchObject({ code: Status.NOT_FOUND, reason: "UNKNOWN_TARGET" });
    for (const target of ["app", "app/loop"])
      expect((await send(target)).message).toContain("such as app/loop.1");
    expect(await send("app/loop.1", { timeout: toDuration(50) })).toMatchObject({
      code: Status.DEADLINE_EXCEEDED,
      reason: "REPLY_TIMEOUT",
    });

    const sender = await rig.child("sender");
    const numbers = Array.from({ length: 1000 }, (_, n) => String(n));
    const accepted = await Promise.all(numbers.map((n) => sender.command("app/loop.1", "count", { n })));
    expect(accepted.filter(({ type }) => type === "RESPONSE")).toHaveLength(1000);
    expect(await send("app/loop.1")).toMatchObject({
      code: Status.RESOURCE_EXHAUSTED,
      reason: "MAILBOX_FULL",
    });
    await rig.untilMetric("heartwood_router_mailbox_messages 1000");
    await rig.untilMetric('heartwood_router_errors_total{reason="MAILBOX_FULL"} 1');

    // All that was accepted arrives in order, and what timed out does not.
    const loop = await receiver(rig, "app/loop.1", 1, "10");
    for (const n of numbers) {
      const command = await loop.next();
      expect(command.payload.args.n).toBe(n);
      loop.reply(command);
    }
    await rig.untilMetric("heartwood_router_mailbox_messages 0");
  });

  test("a receiver that dies loses only what it had in hand, and the rest goes to its successor alone", async () => {
    const rig = await GatewayRig.start({ paths: ["server"] });
    const [first, sender] = [await receiver(rig, "server"), await rig.child("sender")];
    const [fatal, kept] = ["fatal", "kept"].map((name) => sender.command("server", name, {}, 60));
    await first.next();
    first.socket.destroy();
    expect(await fatal).toMatchObject(failure("RECEIVER_GONE"));

    for (const now of [{ pid: 0, state: ChildState.BACKOFF }, { run: 2 }]) {
      rig.list("server", now);
      expect(await (await rig.child("server", 1)).control("receive")).toMatchObject(failure("STALE_RUN"));
    }
    const second = await receiver(rig, "server", 2);
    second.reply(await second.next(), "done");
    expect(await kept).toMatchObject({ payload: "done" });

    // One that is still connected loses its turn when the supervisor tells of the next.
    rig.list("server", { run: 3 });
    rig.announce();
    expect(await second.next()).toMatchObject(failure("STALE_RUN"));
    await sender.command("server", "later");
    expect((await (await receiver(rig, "server", 3)).next()).payload.command).toBe("later");
    expect(second.frames).toEqual([]);
  });

  test("names follow the tree, and the last that was known serves while the supervisor is away", async () => {
    const rig = await GatewayRig.start({ supervisor: false });
    const sender = await rig.child("sender");
    expect(await sender.command("kept", "go")).toMatchObject(failure("TREE_UNKNOWN"));
    rig.list("kept");
    await rig.startSupervisor();
    await until("the tree is known", async () => (await sender.command("kept", "go")).type === "RESPONSE");

    rig.list("added");
    const waiting = sender.command("added", "go", {}, 60);
    await rig.untilMetric("heartwood_router_mailbox_messages 2");
    rig.children.pop();
    rig.announce();
    expect(await waiting).toMatchObject(failure("UNKNOWN_TARGET", "removed"));

    await rig.supervisor.close();
    expect(await sender.command("kept", "again")).toMatchObject({ type: "RESPONSE" });
    expect(await sender.command("nobody", "go")).toMatchObject(failure("UNKNOWN_TARGET"));
    expect((await (await receiver(rig, "kept")).next()).payload.command).toBe("go");
  });

  test("a token does only what its scope allows", async () => {
    const rig = await GatewayRig.start({ paths: ["server"] });
    const token = rig.token({ scope: "read" });
    const denied = { code: Status.PERMISSION_DENIED };
    expect(
      await errorOf(rig.router.sendCommand({ target: "server", command: "go" }, { token })),
    ).toMatchObject(denied);
    expect(await errorOf(rig.router.publish({ topic: "news" }, { token }))).toMatchObject(denied);
    expect((await SocketPeer.open(rig.folder.socket, token)).greeting).toMatchObject(failure("WRONG_SCOPE"));
    const admin = await SocketPeer.open(rig.folder.socket, rig.token());
    expect(await admin.control("receive")).toMatchObject(failure("WRONG_SCOPE"));
    expect(await admin.ask({ type: "HEARTBEAT" })).toMatchObject(failure("WRONG_SCOPE"));
  });
});

describe("events", () => {
  test("each reaches the subscribers of its topic once, over either transport", async () => {
    const rig = await GatewayRig.start();
    const [reader, writer] = [await rig.child("reader"), await rig.child("writer")];
    for (const topic of ["job.*", "job.done"]) await reader.control("subscribe", { topic });
    const over = new AbortController();
    onTestFinished(() => over.abort());
    const options = { token: rig.token({ scope: "read" }), signal: over.signal };
    const first = rig.router
      .subscribe({ topics: ["job.done"] }, options)
      [Symbol.asyncIterator]()
      .next();
    await rig.untilMetric("heartwood_router_connections 3");

    expect((await writer.ask(event("other"))).payload).toEqual({ subscribers: 0 });
    expect((await writer.ask(event("job.done", { id: "7" }))).payload).toEqual({ subscribers: 2 });
    expect((await first).value).toMatchObject({ source: "writer", event: { data: { id: "7" } } });
    await reader.control("unsubscribe", { topic: "job.*" });
    expect(await rig.router.publish({ topic: "job.began" })).toMatchObject({ subscribers: 0 });
    expect(reader.frames).toMatchObject([{ ...event("job.done", { id: "7" }), source: "writer" }]);
  });

  test("a subscriber that stops reading holds up nobody, and is told how many it missed", async () => {
    const rig = await GatewayRig.start();
    const [slow, writer] = [await rig.child("slow"), await rig.child("writer")];
    await slow.control("subscribe", { topic: "*" });
    slow.socket.pause();
    let given = 0;
    for (let n = 0; n < 200; n++)
      given += (await writer.ask(event("big", { text: "x".repeat(100_000) }))).payload.subscribers;
    expect(given).toBeLessThan(120);
    slow.socket.resume();
    const notice = await slow.next(({ type }) => type === "ERROR");
    expect(notice.payload).toMatchObject({ reason: "EVENTS_DROPPED", dropped: 200 - given });
    expect(slow.frames).toHaveLength(given);
  });
});

describe("the local socket", () => {
  test("any user can reach it, and a heartbeat on it is relayed as its token's run", async () => {
    const rig = await GatewayRig.start();
    expect(statSync(rig.folder.socket).mode & 0o666).toBe(0o666);
    await rig.startCollector();
    const child = await rig.child("web", 7);
    child.write({
      type: "HEARTBEAT",
      payload: { health: "degraded", status: { step: "3" }, active_tasks: 2 },
    });
    child.socket.end();
    expect(await until("it is relayed", () => rig.relayed[0]?.beats[0])).toMatchObject({
      path: "web",
      run: 7,
      heartbeat: { health: "degraded", status: { step: "3" }, activeTasks: 2 },
    });
  });

  test("a bad frame is told why, and closes only its own connection", async () => {
    const rig = await GatewayRig.start();
    const bystander = await rig.child("bystander");
    const cases = [
      [(peer) => peer.write(Buffer.from("{oops")), "BAD_FRAME"],
      [(peer) => peer.write(Buffer.alloc(0)), "BAD_FRAME"],
      [(peer) => peer.write(Buffer.from([0x22, 0xff, 0x22])), "BAD_FRAME"],
      [(peer) => peer.write([]), "BAD_FRAME"],
      [(peer) => peer.write({ target: "a" }), "BAD_FRAME"],
      [(peer) => peer.write({ type: "COMAND" }), "BAD_FRAME"],
      [(peer) => peer.write({ type: "COMMAND", taget: "a" }), "BAD_FRAME"],
      [(peer) => peer.write(Buffer.alloc(2 ** 20 + 1)), "TOO_LARGE"],
      [(peer) => peer.socket.write('{"type": "HEARTBEAT"}'), "TOO_LARGE"],
    ];
    for (const [misbehave, reason] of cases) {
      const peer = await rig.child("vandal");
      misbehave(peer);
      expect(await peer.next()).toMatchObject(failure(reason));
      await until("it is closed", () => peer.closed);
    }
    for (const [first, reason] of [
      [{ type: "HEARTBEAT" }, "NO_TOKEN"],
      [{ token: "hw1.x.y" }, "BAD_TOKEN"],
      [{ token: "x".repeat(5000) }, "TOO_LARGE"],
    ]) {
      const stranger = await SocketPeer.open(rig.folder.socket);
      stranger.write(first);
      expect(await stranger.next()).toMatchObject(failure(reason));
      await until("it is closed", () => stranger.closed);
    }
    expect(await bystander.control("ping")).toMatchObject({ type: "RESPONSE" });
    await rig.untilMetric("heartwood_router_connections 1");
  });

  test("a client that never reads its answers is closed", async () => {
    const rig = await GatewayRig.start();
    const deaf = await rig.child("deaf");
    deaf.socket.pause();
    const ping = { type: "COMMAND", message_id: "1", target: "system/gateway", payload: { command: "ping" } };
    for (let count = 0; count < 15_000; count++) deaf.write(ping);
    await rig.untilMetric('heartwood_router_errors_total{reason="SLOW_READER"} 1');
    await rig.untilMetric("heartwood_router_connections 0");
  });

  test("a bad message in a good frame is refused, and the connection goes on", async () => {
    const rig = await GatewayRig.start({ paths: ["a"] });
    const peer = await rig.child("a");
    const cases = [
      [peer.command("", "go"), "target"],
      [peer.command("a", ""), "name"],
      [peer.command("a", "go", { n: 3 }), "args"],
      [peer.command("a", "go", {}, -1), "timeout"],
      [peer.control("receive", { window: "many" }), "window"],
      [peer.control("subscribe", { topics: "a" }), "topics"],
      [peer.control("subscribe", { topic: "a*b" }), "*"],
      [peer.ask(event("a*")), "*"],
      [peer.ask({ ...event("news"), target: "a" }), "target"],
      [peer.ask({ type: "HEARTBEAT", payload: { helth: "fine" } }), "helth"],
      [peer.ask({ type: "HEARTBEAT", payload: { busy_seconds: -1 } }), "busy_seconds"],
    ];
    for (const [answer, text] of cases) expect(await answer).toMatchObject(failure("BAD_MESSAGE", text));
    expect(await peer.control("shout")).toMatchObject(failure("UNKNOWN_COMMAND"));
  });
});

test("over Exchange, a payload that is too large or cannot be decoded is refused alone", async () => {
  const rig = await GatewayRig.start();
  const over = new AbortController();
  onTestFinished(() => over.abort());
  const payloads = [new Uint8Array(2 ** 20 + 1), Uint8Array.of(0xff), Uint8Array.of(0x0a, 1, 0x61)];
  const queue = payloads.map((payload) => ({ message: { messageId: "id", type: 2, payload } }));
  const answers = [];
  for await (const { message } of rig.router.exchange(
    new Notifier().stream(() => queue.shift(), over.signal),
  )) {
    if (answers.push(JSON.parse(Buffer.from(message.payload))) === 3) break;
  }
  expect(answers).toMatchObject([{ reason: "TOO_LARGE" }, { reason: "BAD_MESSAGE" }, { subscribers: 0 }]);
});
