import { describe, expect, test } from "vitest";
import { CHAT_SERVICES, chatService } from "../../test/support/chat.ts";
import { nextSendAtMs, RATE_LIMITS } from "./rate-limits.ts";
import { sendTo } from "./send.ts";

const signal = new AbortController().signal;
const message = (quote, title = "db is down (shop on host)") => ({
  tone: "alert",
  title,
  quote,
  notes: ["Owner: team-db"],
  commands: ["heartwood why db", "heartwood ack db"],
});
const send = ({ target }, sent) => sendTo(target, { id: "1", body: JSON.stringify(sent) }, 0, {}, signal);

const AWKWARD = [
  "CHILD ``` <!channel> <@U1> <@&1> @everyone @here @someone /start",
  "CHILD `` ` *bold* [link](http://127.0.0.1/) <b>&amp; \x1b[31mred\x1b[0m \u202e",
  "CHILD\r\nPriority: min\r\nClick: CHILD\n```",
];

describe.each(CHAT_SERVICES)("%s", (kind) => {
  test("a child's text is shown, and is never where it would be parsed", async () => {
    const mock = await chatService(kind);
    expect(await send(mock, message(AWKWARD, "db is down (café 🌳 on host)"))).toMatchObject({
      outcome: "delivered",
    });
    const [{ text, parsed }] = mock.messages;
    expect(mock.titles()).toEqual(["db is down (café 🌳 on host)"]);
    expect(text).toContain("*bold* [link](http://127.0.0.1/) <b>&amp; red \\u202e");
    expect(text.match(/CHILD/g)).toHaveLength(4);
    expect(parsed).not.toMatch(/CHILD|@|bold|red\b/);
  });

  test.each(["x", "&", "語", "🌳", "\x07"])(
    "many long lines of %j are cut to fit, and the commands are kept",
    async (unit) => {
      const mock = await chatService(kind);
      const lines = Array.from({ length: 16 }, (_, index) => `line ${index} ${unit.repeat(1000)}`);
      expect(await send(mock, message(lines))).toMatchObject({ outcome: "delivered" });
      expect(mock.faults).toEqual([]);
      expect(mock.messages[0].text).toMatch(/line 15 .*…\n.*heartwood why db.*heartwood ack db`?$/s);
    },
  );

  test("an error gives the service's reason, and nothing of the URL or the token", async () => {
    const mock = await chatService(kind);
    mock.answers.push([400, {}, `chat not found at ${mock.target.url} ${mock.target.token}`]);
    expect(await send(mock, message(["why"]))).toEqual({
      outcome: "failed",
      problem: "it answered with status 400 (chat not found)",
      retryAfterMs: 0,
    });
  });
});

test.each([
  ["slack", { "retry-after": "7" }, "rate_limited", 7000],
  ["discord", {}, '{"message": "You are being rate limited.", "retry_after": 6.5, "global": false}', 6500],
  ["telegram", {}, '{"ok":false,"error_code":429,"parameters":{"retry_after":34}}', 34_000],
])("the wait that %s asks for is read from where it puts it", async (kind, headers, body, retryAfterMs) => {
  const mock = await chatService(kind);
  mock.answers.push([429, headers, body]);
  expect(await send(mock, message([]))).toMatchObject({ outcome: "failed", retryAfterMs });
});

test("Discord's word that its limit is used up is passed on", async () => {
  const mock = await chatService("discord");
  mock.answers.push([200, { "x-ratelimit-remaining": "0", "x-ratelimit-reset-after": "4.5" }]);
  expect(await send(mock, message([]))).toEqual({ outcome: "delivered", retryAfterMs: 4500 });
});

test("a message that is refused is sent again without the child's text", async () => {
  const mock = await chatService("slack");
  mock.answers.push([400, {}, "invalid_payload"]);
  expect(await send(mock, message(["CHILD"]))).toMatchObject({ outcome: "shortened" });
  expect(mock.messages[0].text).toMatch(/^\*db is down.*left out.*heartwood why db/s);
  expect(mock.messages[0].text).not.toContain("CHILD");
});

test.each([
  ["slack", 1, 1000],
  ["discord", 30, 60_000],
  ["telegram", 20, 60_000],
  ["ntfy", 60 + 120, 600_000],
])("%s is sent at most %i messages in any %i ms, however many wait", (kind, count, spanMs) => {
  const times = [];
  for (
    let [nowMs, sendAtMs] = [0, Number.NEGATIVE_INFINITY];
    times.length < 400;
    nowMs = Math.max(nowMs, sendAtMs)
  ) {
    times.push(nowMs);
    sendAtMs = nextSendAtMs(RATE_LIMITS[kind], sendAtMs, nowMs);
  }
  expect(Math.min(...times.slice(count).map((atMs, index) => atMs - times[index]))).toBeGreaterThanOrEqual(
    spanMs,
  );
});
