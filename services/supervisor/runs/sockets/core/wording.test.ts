import { expect, test } from "vitest";
import { hintFor } from "./wording.ts";

const HELD = ["127.0.0.1:8080"];

test.each([
  "OSError: [Errno 98] Address already in use",
  "Error: listen EADDRINUSE: address already in use :::8080",
  "listen tcp :8080: bind: address already in use",
  "[2026-01-01 10:00:00 +0000] [7] [ERROR] Connection in use: ('0.0.0.0', 8080)",
])("%j shows that the program binds the held port itself", (line) => {
  expect(hintFor(HELD, [line, "exiting"])).toContain("it seems to bind 127.0.0.1:8080 itself");
});

test.each([
  "Error: listen EADDRINUSE: address already in use 127.0.0.1:9090",
  "listen tcp :9090: bind: address already in use",
  "the database is in use",
])("%j does not", (line) => {
  expect(hintFor(HELD, [line])).toBeUndefined();
});
