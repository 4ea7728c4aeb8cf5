import { expect, test } from "vitest";
import { LogPattern } from "./log-pattern.ts";

function stateAfter(pattern, text, readBytes) {
  const log = new LogPattern(pattern);
  const bytes = Buffer.from(text).toString("latin1");
  for (let at = 0; at < bytes.length; at += readBytes) log.read(bytes.slice(at, at + readBytes), "out");
  return log.state;
}

test.for([
  ["Local: +http://localhost:5173", "\x1b[1mLocal\x1b[22m:  \x1b[36mhttp://localhost:\x1b[1m5173\x1b[22m/\n"],
  ["^ready$", "\x1b[38:5:2mready\x1b(B\x1b[m\r\r\n"],
  ["^ready$", "loading 10%\rloading 99%\rready      \n"],
  ["^ready$", "- loading\x1b[2K\x1b[1Gready\x1b[?25h\n"],
  ["^see docs$", "\x1b]0;title\x07see \x1b]8;;http://x\x1b\\docs\x1b]8;;\x1b\\\n"],
  ["^ready$", "\ufeffready\r\n"],
  ["^prêt> $", "hello\nprêt> "],
  ["\\x1b\\[32mok", "\x1b[32mok\n"],
  [".*?up|down", "down\n"],
])("%s is found in %j, whole or byte by byte", ([pattern, text]) => {
  expect([stateAfter(pattern, text, 1000), stateAfter(pattern, text, 1)]).toEqual(["found", "found"]);
});

test.for([
  ["ready", "\x1b]0;rea\x07dy\n"],
  ["^ready", "\x1b[31mnot \x1b[0mready\n"],
  ["rea.*dy", "rea\ndy\n"],
])("%s is not found in %j", ([pattern, text]) => {
  expect(stateAfter(pattern, text, 1000)).toBe("looking");
});

test("a long line keeps its beginning, and does not end the search of a pattern that is slow on it", () => {
  const long = "x".repeat(300_000);
  expect(stateAfter("^start.*ready$", `start${long}ready\n`, 65_536)).toBe("found");
  expect(stateAfter("^x", `y${long}\n`, 65_536)).toBe("looking");
  expect(stateAfter(".*ready", `${long}ready${long}\n`, 65_536)).toBe("found");
  expect(stateAfter("\\w+ ready", `${long}\nserver ready\n`, 65_536)).toBe("found");
  expect(stateAfter("^(x+)+y", `${"x".repeat(80)}\n`, 65_536)).toBe("too_slow");
});

test("stderr does not break into a line of stdout", () => {
  const log = new LogPattern("^ready$");
  log.read("rea", "out");
  log.read("a warning", "err");
  log.read("dy\n", "out");
  expect(log.state).toBe("found");
});
