import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { Authority } from "../../../../test/support/certificates.ts";
import { tryNetwork } from "./network.ts";

async function portOf(server, host = "127.0.0.1") {
  await once(server.listen(0, host), "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

function outcome(kind, target) {
  const over = new AbortController();
  onTestFinished(() => over.abort());
  return tryNetwork(kind, target, over.signal).then(
    () => "passes",
    (error) => error.code ?? error.message,
  );
}

test.for(["127.0.0.1", "::1"])(
  "a server on %s alone is found by each name for this machine",
  async (host, context) => {
    const hosts = [];
    const server = createHttpServer((request, reply) => {
      hosts.push(request.headers.host);
      reply.writeHead(request.url === "/sick?a=1" ? 503 : 200).end();
    });
    const port = await portOf(server, host).catch(() => context.skip("this machine has no IPv6"));
    expect(await outcome("tcp", String(port))).toBe("passes");
    for (const name of ["localhost", "app.localhost", "0.0.0.0", "[::]"]) {
      expect(await outcome("tcp", `${name}:${port}`)).toBe("passes");
      expect(await outcome("http", `http://${name}:${port}/`)).toBe("passes");
      expect(hosts.at(-1)).toBe(`${name}:${port}`);
    }
    expect(await outcome("http", `http://localhost:${port}/sick?a=1`)).toBe("it answered 503");
    await once(server.close(), "close");
    expect(await outcome("http", `http://localhost:${port}/`)).toBe("ECONNREFUSED");
  },
);

test.for([
  ["bare newlines", "HTTP/1.0 200 OK\nServer: nc\n\nok\n", "passes"],
  ["a large header", `HTTP/1.1 200 OK\r\nLink: ${"x".repeat(50_000)}\r\n\r\n`, "passes"],
  ["more body than it announced", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok and more", "passes"],
  ["a broken body", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nnonsense", "passes"],
  ["a body that never ends", "HTTP/1.1 200 OK\r\nContent-Length: 999999999\r\n\r\nso far", "passes"],
  ["early hints", "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 500 Oops\r\n\r\n", "it answered 500"],
  ["a redirect", "HTTP/1.1 302 Found\r\nLocation: http://127.0.0.1:1/\r\n\r\n", "passes"],
  ["no HTTP in it", "-ERR unknown command\r\n", "HPE_INVALID_CONSTANT"],
])("an answer with %s is judged by its status", async ([, answer, expected]) => {
  const server = createServer((socket) =>
    socket.on("error", () => {}).once("data", () => socket.write(answer)),
  );
  expect(await outcome("http", `http://127.0.0.1:${await portOf(server)}/`)).toBe(expected);
});

test("on loopback, a certificate for the server's public name will do", async (context) => {
  const { cert, key } = new Authority(context).issue(["app.example"]);
  const server = createHttpsServer({ cert: readFileSync(cert), key: readFileSync(key) }, (request, reply) =>
    reply.writeHead(request.socket.servername === "localhost" ? 200 : 421).end(),
  );
  expect(await outcome("http", `https://localhost:${await portOf(server)}/`)).toBe("passes");
});
