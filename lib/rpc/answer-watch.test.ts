import { once } from "node:events";
import { createServer } from "node:http2";
import { expect, onTestFinished, test, vi } from "vitest";
import { HeartbeatService } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { PoolService } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Notifier } from "../async/notifier.ts";
import { Peer } from "./client.ts";

const EMPTY_MESSAGE = Buffer.alloc(5);

/** Lets real I/O happen, while the fake clock stands still. */
async function turnUntil(condition) {
  const giveUpAtMs = Date.now() + 60_000;
  while (!condition() && Date.now() < giveUpAtMs) await new Promise(setImmediate);
  expect(condition()).toBeTruthy();
}

/** Opens a stream and sends one request, to a server that responds only when the test has it do so. */
async function sendOne(service, method, expectsAnswer?: () => boolean) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  const seen = { checks: 0, responses: 0, isFrozen: true, stream: undefined };
  const server = createServer().on("stream", (stream, headers) => {
    stream.on("error", () => {});
    const isCheck = headers[":path"].includes("Health");
    if (isCheck) seen.checks += 1;
    if (isCheck && seen.isFrozen) return;
    stream.respond({ ":status": 200, "content-type": "application/grpc" }, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" }));
    stream.once("data", () => {
      if (isCheck) stream.end(EMPTY_MESSAGE);
      else seen.stream = stream;
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const peer = new Peer({ name: "peer", address: `127.0.0.1:${server.address().port}` });
  const over = new AbortController();
  onTestFinished(() => {
    over.abort();
    peer.close();
    server.close();
    vi.useRealTimers();
  });
  const unsent = [{}];
  const requests = new Notifier().stream(() => unsent.pop(), over.signal);
  let isOpen = false;
  const options = { signal: over.signal, onOpen: () => (isOpen = true), expectsAnswer };
  (async () => {
    for await (const _ of peer.client(service)[method](requests, options)) seen.responses += 1;
  })().catch(() => {});
  await turnUntil(() => isOpen && seen.stream);
  return { peer, seen };
}

test.each([
  ["judge", HeartbeatService],
  ["census", HeartbeatService],
  ["relay", HeartbeatService],
  ["recordUsage", HeartbeatService],
  ["manageWorkers", SupervisorService],
  ["work", PoolService],
  ["decide", RestartService],
  ["reportTroubles", RestartService],
])(
  "an unanswered request on %s opens the breaker, which closes when the peer is back",
  async (method, service) => {
    const { peer, seen } = await sendOne(service, method);
    await vi.advanceTimersByTimeAsync(6000);
    for (let check = 1; check <= 5; check++) {
      await turnUntil(() => seen.checks === check);
      expect(peer.breakerState).toBe("closed");
      await vi.advanceTimersByTimeAsync(1000);
      await vi.advanceTimersByTimeAsync(1);
    }
    expect(peer.breakerState).toBe("open");
    seen.isFrozen = false;
    await vi.advanceTimersByTimeAsync(1500);
    await turnUntil(() => peer.breakerState === "closed");
    expect(seen.checks).toBe(6);
  },
);

test("a request that has had a response is followed by no check", async () => {
  const { peer, seen } = await sendOne(HeartbeatService, "judge");
  seen.stream.write(EMPTY_MESSAGE);
  await turnUntil(() => seen.responses === 1);
  const calls = vi.spyOn(peer, "client");
  await vi.advanceTimersByTimeAsync(12_000);
  expect(calls).not.toHaveBeenCalled();
});

test("a request that expects no answer is followed by no check", async () => {
  const { peer } = await sendOne(SupervisorService, "followTokens", () => false);
  const calls = vi.spyOn(peer, "client");
  await vi.advanceTimersByTimeAsync(12_000);
  expect(calls).not.toHaveBeenCalled();
});
