// Stand-ins for the chat services. Each refuses what the real one documents that it refuses, and records as a fault
// whatever would have become a mention or markup there.
import { httpServer } from "./http.ts";

const BOT_TOKEN = "123456:a-secret-bot-token";
const NTFY_TOKEN = "tk_a-secret-ntfy-token";
const CHAT = "-100123";

/** Allows at most `count` requests in any `spanMs`. Returns the seconds to wait, or 0. */
function windowLimit(count, spanMs) {
  const times = [];
  return (nowMs) => {
    const waitMs = (times.at(-count) ?? Number.NEGATIVE_INFINITY) + spanMs - nowMs;
    if (waitMs <= 0) times.push(nowMs);
    return Math.max(waitMs / 1000, 0);
  };
}

function bucketLimit(size, refillMs) {
  let [tokens, atMs] = [size, performance.now()];
  return (nowMs) => {
    [tokens, atMs] = [Math.min(tokens + (nowMs - atMs) / refillMs, size), nowMs];
    if (tokens < 1) return refillMs / 1000;
    tokens -= 1;
    return 0;
  };
}

function need(condition, fault) {
  if (!condition) throw new Error(fault);
}

function jsonOf({ headers }, body) {
  need(headers["content-type"] === "application/json", "the body is not declared as JSON");
  return JSON.parse(body);
}

/** What a Markdown reader would parse: all but the one code block, and the code spans. */
function outsideCode(text) {
  const parts = text.split("```");
  need(parts.length === 1 || parts.length === 3, "a code block is broken up");
  return `${parts[0]}${parts[2] ?? ""}`.replace(/`[^`\n]+`/g, "");
}

/** `read` returns all the text that a person sees, and the part of it that the service parses. */
const SERVICES = {
  slack: {
    path: "/services/T0/B0/a-secret-slack-path",
    config: (url) => ({ slack: url }),
    limits: () => [windowLimit(1, 1000)],
    limited: (seconds) => [{ "retry-after": Math.ceil(seconds) }, "rate_limited"],
    read(request, body) {
      const { text, link_names, parse, unfurl_links, unfurl_media } = jsonOf(request, body);
      need(text?.length > 0 && text.length <= 4000, "the text is empty or too long");
      need(!/[<>]|&(?!amp;|lt;|gt;)/.test(text), "a control character is not escaped");
      need(!link_names && parse !== "full", "names would become mentions");
      need(unfurl_links === false && unfurl_media === false, "links would be fetched");
      const shown = text.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
      return { text: shown, parsed: outsideCode(shown) };
    },
  },
  discord: {
    path: "/api/webhooks/1/a-secret-discord-path",
    config: (url) => ({ discord: url }),
    limits: () => [windowLimit(5, 2000), windowLimit(30, 60_000)],
    limited: (seconds) => [
      {},
      JSON.stringify({ message: "You are being rate limited.", retry_after: seconds }),
    ],
    read(request, body) {
      const { content, allowed_mentions, flags } = jsonOf(request, body);
      need(content?.length > 0 && content.length <= 2000, "the content is empty or too long");
      need(allowed_mentions?.parse?.length === 0, "mentions are allowed");
      need(flags & 4, "links would be embedded");
      need(request.url.includes("wait=true"), "a message that is not saved would go unnoticed");
      return { text: content, parsed: outsideCode(content) };
    },
  },
  ntfy: {
    path: "/a-secret-topic",
    config: (url) => ({ ntfy: url, token: NTFY_TOKEN }),
    limits: () => [bucketLimit(60, 5000)],
    limited: () => [
      {},
      JSON.stringify({ code: 42901, http: 429, error: "limit reached: too many requests" }),
    ],
    read({ headers }, body) {
      need(headers.authorization === `Bearer ${NTFY_TOKEN}`, "the token is missing");
      need(body !== "" && Buffer.byteLength(body) < 4096, "the body is empty, or would become an attachment");
      need(!headers.markdown && !headers["content-type"].includes("markdown"), "the body would be Markdown");
      need(/^(min|low|default|high|urgent)$/.test(headers.priority), "the priority is unknown");
      need(/^[ -~]+$/.test(headers.title), "the title is not ASCII");
      const title = headers.title.replace(/^=\?UTF-8\?B\?(.*)\?=$/, (_, coded) =>
        Buffer.from(coded, "base64").toString(),
      );
      need(Buffer.byteLength(title) <= 1024, "the title is too long");
      return { text: `${title}\n${body}`, parsed: `${title} ${Object.values(headers).join(" ")}` };
    },
  },
  telegram: {
    path: `/bot${BOT_TOKEN}/sendMessage`,
    config: (url) => ({ telegram: { url: new URL(url).origin, token: BOT_TOKEN, chat: CHAT } }),
    limits: () => [windowLimit(1, 1000), windowLimit(20, 60_000)],
    limited: (seconds) => [
      {},
      JSON.stringify({ ok: false, parameters: { retry_after: Math.ceil(seconds) } }),
    ],
    read(request, body) {
      const { chat_id, text, parse_mode, entities = [], link_preview_options } = jsonOf(request, body);
      need(String(chat_id) === CHAT, "chat not found");
      need(
        text?.length > 0 && text.length <= 4096 && text.isWellFormed(),
        "the text is empty, too long or not UTF-8",
      );
      need(parse_mode === undefined, "the text would be parsed");
      need(link_preview_options?.is_disabled, "links would be fetched");
      let parsed = text;
      for (const { type, offset, length } of entities) {
        need(length > 0 && offset + length <= text.length, "an entity is out of range");
        if (type === "pre" || type === "code")
          parsed = parsed.slice(0, offset) + " ".repeat(length) + parsed.slice(offset + length);
      }
      return { text, parsed };
    },
  },
};

export const CHAT_SERVICES = Object.keys(SERVICES);

/**
 * `sink` is its entry for `incidents.sinks`, and `target` the same once it is filled in. Each of `answers` is a status,
 * headers and a body, and is given in place of the service's own answer.
 */
export async function chatService(kind) {
  const { path, config, limits, limited, read } = SERVICES[kind];
  const mock = { kind, messages: [], faults: [], answers: [], rateLimited: 0 };
  const checks = limits();
  const { url } = await httpServer((request, body, response) => {
    const answer = (status, headers, text) => response.writeHead(status, headers).end(text);
    if (request.method !== "POST" || request.url.split("?")[0] !== path) return answer(404);
    if (mock.answers.length > 0) return answer(...mock.answers.shift());
    const waitSeconds = Math.max(...checks.map((check) => check(performance.now())));
    if (waitSeconds > 0) {
      mock.rateLimited += 1;
      return answer(429, ...limited(waitSeconds));
    }
    try {
      mock.messages.push(read(request, body));
      return answer(200, {}, kind === "slack" ? "ok" : '{"ok":true}');
    } catch (error) {
      mock.faults.push(error.message);
      return answer(400, {}, error.message);
    }
  });
  const sink = config(url + path);
  const token = sink.token ?? sink.telegram?.token ?? "";
  const target = { kind, url: kind === "telegram" ? url : url + path, proxy: "", token, chat: CHAT };
  const titles = () => mock.messages.map(({ text }) => text.split("\n")[0].replace(/^\*+|\*+$/g, ""));
  return Object.assign(mock, { sink, target, titles });
}
