import { once } from "node:events";
import { expect, test } from "vitest";
import { httpServer } from "../../test/support/http.ts";
import { callUrl } from "./call.ts";

const get = (url, proxy = "", timeoutMs = undefined) =>
  callUrl({ url, proxy }, { method: "GET" }, new AbortController().signal, timeoutMs);

test("a URL that redirects or does not answer has failed", async () => {
  const { url } = await httpServer((request, _, response) => {
    if (request.url === "/moved") response.writeHead(307, { location: "/elsewhere" }).end();
  });
  await expect(get(`${url}/moved`)).rejects.toThrow("it answered with status 307");
  await expect(get(`${url}/silent`, "", 50)).rejects.toThrow("it did not answer in 0.05 s");
});

test.each([
  ["120", 120_000],
  ["Sun, 06 Nov 1994 08:50:07 GMT", 30_000],
  ["Sun, 06 Nov 1994 08:00:00 GMT", 0],
  ["soon", 0],
  ["999999", 3_600_000],
])("Retry-After: %s asks for %i ms", async (after, retryAfterMs) => {
  const { url } = await httpServer((_request, _body, response) =>
    response.writeHead(503, { "retry-after": after, date: "Sun, 06 Nov 1994 08:49:37 GMT" }).end(),
  );
  await expect(get(url)).rejects.toMatchObject({ status: 503, retryAfterMs });
});

test("a proxy's refusal is not the server's, and a proxy that hangs keeps no connection", async () => {
  const { server, url } = await httpServer(() => {});
  const target = url.replace("http:", "https:");
  server.once("connect", (_, socket) => socket.end("HTTP/1.1 400 Bad Request\r\n\r\n"));
  const refusal = await get(target, url).catch((error) => error);
  expect([refusal.message, refusal.status]).toEqual(["its proxy answered with status 400", undefined]);

  const closed = once(server, "connect").then(([, socket]) =>
    once(socket.resume(), "end").then(() => socket.end()),
  );
  await expect(get(target, url, 300)).rejects.toThrow("it did not answer through its proxy in 0.3 s");
  await closed;
  await expect(get(target, "socks5://127.0.0.1")).rejects.toThrow("https_proxy is not an http or https URL");
});
