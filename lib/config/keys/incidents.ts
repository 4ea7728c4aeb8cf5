// The keys under `incidents`.
import { MAX_NAME_CHARACTERS } from "../../tasks/limits.ts";
import { key, section } from "../key.ts";
import {
  command,
  duration,
  either,
  isHttpUrl,
  keyword,
  listOf,
  refined,
  target,
  template,
  text,
} from "../values.ts";
import { never } from "./common.ts";

const LONGEST_TIMEOUT_MS = 300_000;

const taskName = refined(
  text,
  (name) => name.length <= MAX_NAME_CHARACTERS,
  `must be at most ${MAX_NAME_CHARACTERS} characters`,
);

const url = (example: string) => target(`a URL such as ${example}`, isHttpUrl);

export const telegramKeys = {
  token: key(template, "The bot's token", { required: true }),
  chat: key(template, "The chat's id, or a channel's `@name`", { required: true }),
  url: key(url("https://bots.example.org"), "The Bot API server", { default: "https://api.telegram.org" }),
};

export const sinkKeys = {
  slack: key(url("https://hooks.slack.com/services/…"), "The URL of a Slack incoming webhook"),
  discord: key(url("https://discord.com/api/webhooks/…"), "The URL of a Discord webhook"),
  ntfy: key(url("https://ntfy.example.org/topic"), "The URL of an ntfy topic"),
  token: key(template, "The access token for that topic"),
  telegram: key(section(telegramKeys), "A Telegram chat that a bot writes to"),
  webhook: key(url("https://example.org/hook"), "A URL that gets each opening and resolution in a POST"),
  secret: key(template, "The key that a webhook's requests are signed with"),
  command: key(command, "A command that gets each opening and resolution on its stdin"),
  timeout: key(
    refined(duration(1), (ms) => ms <= LONGEST_TIMEOUT_MS, "must be at most 5m"),
    "How long that command may run before it is killed. At most 5 minutes",
    { default: "30s" },
  ),
  pool: key(text, "A pool that gets each opening and resolution as a task"),
  task: key(taskName, "That task's name", { default: "incident" }),
  owners: key(
    refined(listOf(text), (owners) => owners.length > 0, "is empty; leave it out to get every incident"),
    "The sink gets only the incidents whose `owner` is in this list",
    { defaultText: "every incident" },
  ),
};

export const incidentKeys = {
  sinks: key(
    listOf(section(sinkKeys, { id: "sink" })),
    "A list of [sinks](#a-sink), to which incidents are sent",
  ),
  remind: key(
    either((value) => keyword(value) === "never", never, duration(1000)),
    "How often the chat sinks are told again of an open incident that nobody has acknowledged. Or `never`",
    { field: "remindMs", default: "4h" },
  ),
};
