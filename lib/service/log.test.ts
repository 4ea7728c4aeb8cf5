import { expect, test } from "vitest";
import { createLogger } from "./log.ts";

test("a line has its level, its fields and its message, whatever an error carries", () => {
  const lines: string[] = [];
  const output = { write: (line) => lines.push(line) };
  createLogger(output).info("100%s\nserving");
  expect(lines).toEqual(['{"level":"info","msg":"100%s\\nserving"}\n']);

  const details = { id: 7n, self: {} };
  details.self = details;
  const err = Object.assign(new TypeError("it broke", { cause: new Error("no disk") }), { details });
  createLogger(output, true).error({ err, path: "web" }, "a call failed");
  expect(JSON.parse(lines[1])).toEqual({
    level: "error",
    time: expect.stringMatching(/^\d{4}-.*Z$/),
    path: "web",
    err: {
      type: "TypeError",
      message: "it broke: no disk",
      stack: expect.stringContaining("log.test.ts"),
      details: { id: 7, self: "[Circular]" },
    },
    msg: "a call failed",
  });
});
