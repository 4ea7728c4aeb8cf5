// Turns a chat message into the request that each service documents, within its size limit. A child's text is only
// ever in a preformatted block or a plain-text body, where it cannot become a mention, markup or a header.
import { stripVTControlCharacters } from "node:util";
import { inert } from "../inert.ts";
import { VERSION } from "../instance/installation.ts";
import { clip } from "../tasks/limits.ts";
import type { ChatMessage } from "./chat-message.ts";
import type { ChatTarget, ChatType } from "./sink.ts";

const MAX_LINE_CHARACTERS = 400;
const MAX_TITLE_CHARACTERS = 200;
/** Slack cuts a text at 40,000 characters, and advises at most this many. */
const SLACK_CHARACTERS = 4000;
const DISCORD_CHARACTERS = 2000;
const TELEGRAM_CHARACTERS = 4096;
/** ntfy turns a body of 4,096 bytes or more into an attachment, and a phone's push adds the title to that size. */
const NTFY_BYTES = 3000;
const DISCORD_SUPPRESS_EMBEDS = 1 << 2;
const JSON_BODY = { "Content-Type": "application/json" } as const;
const NTFY_STYLES = {
  alert: { Priority: "high", Tags: "rotating_light" },
  resolved: { Priority: "default", Tags: "white_check_mark" },
  // A test is to show whether an alert would wake someone.
  test: { Priority: "high", Tags: "bell" },
} as const;

export interface ChatRequest {
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string;
}

/** The message with no terminal codes or line breaks inside a line, and with each line cut to about this width. */
function clipped({ tone, title, quote, notes, commands }: ChatMessage, width: number): ChatMessage {
  const line = (text: string, most: number): string =>
    clip(inert(stripVTControlCharacters(text).replace(/[\r\n\u2028\u2029]+/g, " ")), most);
  const own = (text: string): string => line(text, Math.min(4 * width, MAX_LINE_CHARACTERS));
  return {
    tone,
    title: clip(own(title), MAX_TITLE_CHARACTERS),
    quote: quote.map((text) => line(text, width)),
    notes: notes.map(own),
    commands: commands.map(own),
  };
}

/** Narrows the lines until the text fits. So a long line is cut first, and the command at the end is never lost. */
function fit<T>(message: ChatMessage, render: (message: ChatMessage) => T, fits: (text: T) => boolean): T {
  for (let width = MAX_LINE_CHARACTERS; ; width = Math.floor(width * 0.9)) {
    const text = render(clipped(message, width));
    if (fits(text) || width === 1) return text;
  }
}

/** A code block has no escape for a backtick. An invisible space breaks up whatever could be read as a mention. */
function forCodeBlock(text: string): string {
  return text.replaceAll("`", "'").replace(/@(?=everyone|here|channel)|<@/gi, "$&\u200b");
}

/** Slack's and Discord's markup differ only in these. `plain` escapes ordinary text, and `code` text in backticks. */
interface Markup {
  readonly bold: string;
  readonly plain: (text: string) => string;
  readonly code: (text: string) => string;
}

function markedUp({ title, quote, notes, commands }: ChatMessage, { bold, plain, code }: Markup): string {
  return [
    `${bold}${plain(title)}${bold}`,
    ...(quote.length > 0 ? ["```", ...quote.map(code), "```"] : []),
    ...notes.map(plain),
    ...(commands.length > 0 ? [`Next: ${commands.map((text) => `\`${code(text)}\``).join(", then ")}`] : []),
  ].join("\n");
}

function slack({ url }: ChatTarget, message: ChatMessage): ChatRequest {
  const escaped = (text: string): string =>
    forCodeBlock(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const text = fit(
    message,
    (each) => markedUp(each, { bold: "*", plain: escaped, code: escaped }),
    ({ length }) => length <= SLACK_CHARACTERS,
  );
  return {
    url,
    headers: JSON_BODY,
    body: JSON.stringify({ text, unfurl_links: false, unfurl_media: false }),
  };
}

function discord(target: ChatTarget, message: ChatMessage): ChatRequest {
  const plain = (text: string): string => forCodeBlock(text).replace(/[\\*_~|[\]<>]/g, "\\$&");
  const content = fit(
    message,
    (each) => markedUp(each, { bold: "**", plain, code: forCodeBlock }),
    ({ length }) => length <= DISCORD_CHARACTERS,
  );
  const url = new URL(target.url);
  // Without this, Discord answers with success even if it does not save the message.
  url.searchParams.set("wait", "true");
  return {
    url: url.href,
    headers: { ...JSON_BODY, "User-Agent": `DiscordBot (heartwood, ${VERSION})` },
    body: JSON.stringify({ content, allowed_mentions: { parse: [] }, flags: DISCORD_SUPPRESS_EMBEDS }),
  };
}

function ntfy({ url, token }: ChatTarget, message: ChatMessage): ChatRequest {
  const body = fit(
    message,
    ({ quote, notes, commands }) =>
      [...quote, ...notes, ...(commands.length > 0 ? [`Next: ${commands.join(", then ")}`] : [])].join("\n"),
    (text) => Buffer.byteLength(text) <= NTFY_BYTES,
  );
  const { title } = clipped(message, MAX_LINE_CHARACTERS);
  const headers = {
    "Content-Type": "text/plain; charset=utf-8",
    // ntfy reads RFC 2047, which carries what a header cannot.
    Title: /^[ -~]*$/.test(title) ? title : `=?UTF-8?B?${Buffer.from(title).toString("base64")}?=`,
    ...NTFY_STYLES[message.tone],
    ...(token !== "" && { Authorization: `Bearer ${token}` }),
  };
  return { url, headers, body };
}

/** The styles are given as ranges, in UTF-16 units, so the text is never parsed. Telegram finds no mention in `pre`. */
function withEntities({ title, quote, notes, commands }: ChatMessage): { text: string; entities: object[] } {
  let text = "";
  const entities: object[] = [];
  const add = (before: string, part: string, type?: "bold" | "pre" | "code"): void => {
    text += before;
    if (type) entities.push({ type, offset: text.length, length: part.length });
    text += part;
  };
  add("", title, "bold");
  if (quote.join("").trim() !== "") add("\n", quote.join("\n"), "pre");
  for (const note of notes) add("\n", note);
  for (const [index, command] of commands.entries())
    add(index === 0 ? "\nNext: " : ", then ", command, "code");
  return { text, entities };
}

function telegram({ url, token, chat }: ChatTarget, message: ChatMessage): ChatRequest {
  const styled = fit(message, withEntities, ({ text }) => text.length <= TELEGRAM_CHARACTERS);
  return {
    url: `${url.replace(/\/+$/, "")}/bot${token}/sendMessage`,
    headers: JSON_BODY,
    body: JSON.stringify({ chat_id: chat, ...styled, link_preview_options: { is_disabled: true } }),
  };
}

const FORMATS = { slack, discord, ntfy, telegram } satisfies Record<ChatType, unknown>;

export function chatRequestOf(target: ChatTarget, message: ChatMessage): ChatRequest {
  return FORMATS[target.kind](target, message);
}
