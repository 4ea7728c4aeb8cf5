import { once } from "node:events";
import { createServer } from "node:http2";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, onTestFinished, test } from "vitest";
import { RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { reservePorts } from "../../test/support/ports.ts";
import { until } from "../../test/support/until.ts";
import { Authority } from "../access/authority.ts";
import { signToken } from "../access/tokens.ts";
import { Notifier } from "../async/notifier.ts";
import { Peer } from "./client.ts";
import { RpcError, Status } from "./errors.ts";
import { HEALTH_SERVICE, SERVING } from "./health.ts";
import { serveRpc } from "./server.ts";

const secret = "secret";

async function serve(port, handlers = {}) {
  const server = await serveRpc(
    {
      service: RestartService,
      access: { listHistories: ["read"], decide: [] },
      handlers: {
        listHistories: () => ({ nextPageToken: "ok" }),
        decide: (_, { signal }) => new Notifier().stream(() => undefined, signal),
        ...handlers,
      },
    },
    { address: `127.0.0.1:${port}`, authority: new Authority(secret), onInternalError: () => {} },
  );
  onTestFinished(() => server.close());
  return server;
}

function connect(port) {
  const peer = new Peer({
    name: "peer",
    address: `127.0.0.1:${port}`,
    token: signToken(secret, { scope: "admin" }),
  });
  onTestFinished(() => peer.close());
  return { peer, client: peer.client(RestartService) };
}

function openStream(client, options) {
  const done = new AbortController();
  onTestFinished(() => done.abort());
  return client
    .decide(
      new Notifier().stream(() => undefined, done.signal),
      options,
    )
    [Symbol.asyncIterator]()
    .next();
}

test("a call needs a token of this instance, with the right scope, and health needs none", async () => {
  const { port } = await serve(0);
  const { peer, client } = connect(port);
  const read = signToken(secret, { scope: "read" });
  await expect(client.listHistories({}, { token: "" })).rejects.toMatchObject({
    code: Status.UNAUTHENTICATED,
    reason: "NO_TOKEN",
  });
  await expect(
    client.listHistories({}, { token: signToken("other", { scope: "admin" }) }),
  ).rejects.toMatchObject({ reason: "BAD_TOKEN" });
  await expect(openStream(client, { token: read })).rejects.toMatchObject({
    code: Status.PERMISSION_DENIED,
    reason: "WRONG_SCOPE",
  });
  expect(await client.listHistories({}, { token: read })).toMatchObject({ nextPageToken: "ok" });
  expect(await peer.client(HEALTH_SERVICE).check({}, { token: "" })).toMatchObject({ status: SERVING });
});

test("an error that the peer answers with keeps its reason and never opens the breaker", async () => {
  const { port } = await serve(0, {
    listHistories: () => Promise.reject(new RpcError(Status.UNAVAILABLE, "BUSY", "très occupé")),
  });
  const { peer, client } = connect(port);
  for (let call = 0; call < 10; call++) {
    await expect(client.listHistories({})).rejects.toMatchObject({ reason: "BUSY", message: "très occupé" });
  }
  expect(peer.breakerState).toBe("closed");
});

test("the breaker opens at the fifth unanswered call in a row", async () => {
  const { port } = await serve(0, {
    listHistories: (_, { signal }) => new Notifier().wait(signal).then(() => ({})),
  });
  const { peer, client } = connect(port);
  for (let call = 0; call < 5; call++) {
    expect(peer.breakerState).toBe("closed");
    await expect(client.listHistories({}, { deadlineMs: 20 })).rejects.toMatchObject({ reason: "TIMED_OUT" });
  }
  await expect(client.listHistories({})).rejects.toMatchObject({ reason: "BREAKER_OPEN" });
  await expect(openStream(client)).rejects.toMatchObject({ reason: "BREAKER_OPEN" });
});

test("after many calls fail at once against a stopped peer, the breaker closes when it starts", async () => {
  const port = await reservePorts();
  const { peer, client } = connect(port);
  const results = await Promise.allSettled(Array.from({ length: 200 }, () => client.listHistories({})));
  expect(results.every((result) => result.status === "rejected")).toBe(true);
  expect(peer.breakerState).toBe("open");
  await serve(port);
  await until("a call succeeds", () => client.listHistories({}));
  expect(peer.breakerState).toBe("closed");
});

test("a quiet stream opens, and ends with a reason when its server closes", async () => {
  const server = await serve(0);
  const { client } = connect(server.port);
  let opened = false;
  const next = openStream(client, { onOpen: () => (opened = true) }).catch((error) => error);
  await until("the stream is open", () => opened);
  await server.close();
  expect(await next).toMatchObject({ code: Status.UNAVAILABLE, reason: "CLOSING" });
});

test("probing a peer again and again keeps nothing", async () => {
  setFlagsFromString("--expose-gc");
  const collect = runInNewContext("gc");
  const port = await reservePorts();
  await serve(port);
  const { peer } = connect(port);
  const heapAfter = async (probes) => {
    for (let count = 0; count < probes; count++) await peer.client(HEALTH_SERVICE).check({});
    collect();
    return process.memoryUsage().heapUsed;
  };
  const warm = await heapAfter(300);
  // Compiled code accounts for up to a megabyte. A client kept for each probe would be more than ten.
  expect((await heapAfter(1000)) - warm).toBeLessThan(4_000_000);
});

test("a call that meets a GOAWAY is made again, however large, and one that the server had begun is not", async () => {
  const script = ["answer", "go away", "answer", "break", "answer"];
  const server = createServer().on("stream", (stream) => {
    stream.on("error", () => {}).resume();
    const step = script.shift();
    // A GOAWAY names the last stream that the server will work on, which here is the one before.
    if (step === "go away") return stream.session.goaway(0, stream.id - 2);
    if (step === "break") return stream.session.destroy();
    stream.on("end", () => {
      stream.respond({ ":status": 200, "content-type": "application/grpc" }, { waitForTrailers: true });
      stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": "0" })).end(Buffer.alloc(5));
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const { client } = connect(server.address().port);
  await client.listHistories({});
  await client.listHistories({ pageToken: "x".repeat(2 ** 21) });
  await expect(client.listHistories({})).rejects.toMatchObject({ reason: "UNREACHABLE" });
  expect(script).toEqual(["answer"]);
});
