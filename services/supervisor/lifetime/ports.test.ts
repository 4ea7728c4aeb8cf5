import { Server } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { chooseEndpoints } from "./ports.ts";

test("a base port in a range that the system has reserved is left for another, unless it was asked for", async () => {
  // As Windows answers with the range from 7702 to 7801 excluded. No port is opened.
  const listen = vi.spyOn(Server.prototype, "listen").mockImplementation(function (port, _host, onListening) {
    if (port < 7702 || port > 7801) onListening();
    else this.emit("error", Object.assign(new Error("permission denied"), { code: "EACCES" }));
  });
  onTestFinished(() => listen.mockRestore());
  const { endpoints, notice } = await chooseEndpoints({ bind: "127.0.0.1", fixed: null });
  expect(endpoints.basePort).toBeGreaterThan(7801);
  expect(notice).toMatch(/^port 77\d\d is reserved by the system, so the base port is/);
  await expect(chooseEndpoints({ bind: "127.0.0.1", fixed: 7700 })).rejects.toThrow(
    /reserved.*choose another with --port/,
  );
});
