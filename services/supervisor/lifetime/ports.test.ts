import { closeSync } from "node:fs";
import { Server } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { Libc } from "../../../lib/os/posix/libc.ts";
import { PosixSockets } from "../../../lib/os/posix/sockets.ts";
import { reservePorts } from "../../../test/support/ports.ts";
import { chooseEndpoints } from "./ports.ts";

test("a base port in a range that the system has reserved is left for another, unless it was asked for", async () => {
  // As Windows answers with the range from 7702 to 7801 excluded. No port is opened.
  const listen = vi.spyOn(Server.prototype, "listen").mockImplementation(function (port) {
    const refusal = Object.assign(new Error("permission denied"), { code: "EACCES" });
    queueMicrotask(() => (port < 7702 || port > 7801 ? this.emit("listening") : this.emit("error", refusal)));
    return this;
  });
  onTestFinished(() => listen.mockRestore());
  const { endpoints, notice } = await chooseEndpoints({ bind: "127.0.0.1", fixed: null });
  expect(endpoints.basePort).toBeGreaterThan(7801);
  expect(notice).toMatch(/^port 77\d\d is reserved by the system, so the base port is/);
  await expect(chooseEndpoints({ bind: "127.0.0.1", fixed: 7700 })).rejects.toThrow(
    /reserved.*choose another with --port/,
  );
});

test("two instances that choose at once get different ports, and keep them bound", async () => {
  const sockets = new PosixSockets(new Libc());
  const last = { endpoints: { bind: "127.0.0.1", basePort: await reservePorts() }, alive: [] };
  const both = await Promise.all(
    [1, 2].map(() => chooseEndpoints({ bind: "127.0.0.1", fixed: null, last, sockets })),
  );
  for (const { ports } of both) for (const fd of ports.values()) closeSync(fd);
  expect(both.map(({ ports }) => ports.size)).toEqual([10, 10]);
  expect(both[1].notice).toMatch(/is in use, so the base port is/);
});
