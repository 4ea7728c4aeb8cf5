import { once } from "node:events";
import { connect } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { httpServer } from "../../../lib/http/server.ts";
import { Repeats } from "./repeats.ts";

const requestFor = (path, more = "", method = "GET") =>
  `${method} ${path} HTTP/1.1\r\nHost: a\r\n${more}\r\n`;
const PING = requestFor("/ping");

async function until(condition) {
  while (!condition()) await nextTurn();
}

/** One connection to a server that lets /ping repeat, and holds /slow. Each answer says who gave it. */
async function connection({ padding = "" } = {}) {
  const body = `<repeat>${padding}`;
  const answer = Buffer.from(`HTTP/1.1 200 OK\r\ncontent-length: ${body.length}\r\n\r\n${body}`);
  const state = { isValid: true, held: [], repeats: 0, text: "" };
  const repeat = () => (state.isValid && ++state.repeats ? answer : undefined);
  const repeats = new Repeats();
  const routes = (request, response) => {
    if (request.url === "/ping") repeats.allow(request, response, repeat);
    if (request.url === "/slow") state.held.push(response);
    else response.end(`<${request.url}>`);
  };
  const server = await httpServer(undefined, routes);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = connect({ port: server.address().port, host: "127.0.0.1", noDelay: true });
  const [accepted] = await once(server, "connection");
  onTestFinished(() => {
    client.destroy();
    server.close();
  });
  client.on("data", (chunk) => {
    state.text += chunk;
  });
  /** Each chunk is read by itself. */
  const send = async (...chunks) => {
    for (const chunk of chunks) {
      client.write(chunk);
      await until(() => accepted.bytesRead === client.bytesWritten);
      await nextTurn();
    }
  };
  const answers = async (count) => {
    const found = () => [...state.text.matchAll(/<(.*?)>/g)].map(([, name]) => name);
    await until(() => found().length >= count);
    const names = found();
    state.text = "";
    return names.join(" ");
  };
  return { state, client, accepted, send, answers };
}

async function repeating(options) {
  const made = await connection(options);
  await made.send(PING, PING, PING, PING);
  expect(await made.answers(4)).toBe("/ping /ping /ping repeat");
  return made;
}

test("any other request goes to the server, and so does the one after it", async () => {
  const { send, answers } = await repeating();
  await send(PING, requestFor("/pong"), PING, PING, requestFor("/ping", "Origin: b\r\n"));
  expect(await answers(5)).toBe("repeat /pong /ping repeat /ping");
});

test("a repeat that is no longer valid goes to the server", async () => {
  const { state, send, answers } = await repeating();
  state.isValid = false;
  await send(PING, PING);
  expect(await answers(2)).toBe("/ping /ping");
});

test("requests that come in pieces or together are each answered once", async () => {
  const { send, answers } = await repeating();
  const [head, tail] = [PING.slice(0, 9), PING.slice(9)];
  await send(head, tail, PING + PING, PING + PING, PING + head, tail + head, tail + head, tail, PING, PING);
  expect(await answers(11)).toBe(`${"/ping ".repeat(10)}repeat`);
});

test("the same bytes in a body are no request", async () => {
  const { state, send, answers } = await repeating();
  const upload = requestFor("/ping", `Content-Length: ${2 * PING.length}\r\n`, "POST");
  await send(upload, PING, PING, PING + upload, PING, PING, requestFor("/end"));
  expect([await answers(4), state.repeats]).toEqual(["/ping /ping /ping /end", 1]);
});

test("no repeat overtakes an answer that is owed", async () => {
  const { state, send, answers } = await repeating();
  await send(requestFor("/slow"), PING, PING, PING);
  state.held[0].end("</slow>");
  expect(await answers(4)).toBe("/slow /ping /ping /ping");
  await send(PING);
  expect(await answers(1)).toBe("repeat");
});

test.each([
  ["is a HEAD", requestFor("/ping", "", "HEAD")],
  ["expects an interim response", requestFor("/ping", "Expect: 100-continue\r\n")],
  ["has a body", `${requestFor("/ping", "Content-Length: 1\r\n", "POST")}x`],
  ["is of HTTP/1.0", "GET /ping HTTP/1.0\r\nConnection: keep-alive\r\nTE: chunked\r\n\r\n"],
  ["is long", requestFor("/ping", `Cookie: ${"x".repeat(1024)}\r\n`)],
])("a request that %s is never repeated", async (_, request) => {
  const { state, send } = await repeating();
  await send(request, request, request);
  expect(state.repeats).toBe(1);
});

test("a client that does not read is no longer read from, until it does", async () => {
  const { state, client, accepted, send } = await repeating({ padding: "x".repeat(2 ** 20) });
  client.pause();
  while (!accepted.isPaused()) await send(PING);
  expect(accepted.writableLength).toBeLessThan(2 ** 21);
  client.write(requestFor("/slow"));
  client.resume();
  await until(() => state.held.length > 0);
});

test("the server still closes a connection that is malformed, that asks for it, or that is idle", async () => {
  for (const last of ["nonsense\r\n", requestFor("/ping", "Connection: close\r\n"), undefined]) {
    const { client, accepted } = await repeating();
    if (last) client.write(last);
    else accepted.setTimeout(1);
    await once(client, "close");
  }
});
