// The sinks, as they are once their variables have been filled in.

export const CHAT_TYPES = ["slack", "discord", "ntfy", "telegram"] as const;
export const SINK_TYPES = ["webhook", "pool", "command", ...CHAT_TYPES] as const;

export type ChatType = (typeof CHAT_TYPES)[number];
export type SinkType = (typeof SINK_TYPES)[number];

export interface ChatTarget {
  readonly kind: ChatType;
  readonly url: string;
  /** These three are empty where there is none. */
  readonly proxy: string;
  readonly token: string;
  readonly chat: string;
}

export interface CommandTarget {
  readonly kind: "command";
  /** A string is for the shell. */
  readonly command: string | readonly string[];
  readonly cwd: string;
  readonly env: Readonly<Record<string, string>>;
  readonly timeoutMs: number;
}

export type Sink = {
  readonly id: string;
  /** It gets only the incidents of these owners. Empty if it gets all. */
  readonly owners: readonly string[];
} & (
  | { readonly kind: "webhook"; readonly url: string; readonly proxy: string; readonly secret: string }
  | { readonly kind: "pool"; readonly pool: string; readonly task: string }
  | ChatTarget
  | CommandTarget
  /** `type` is what the config says that it is. It is undefined for a type that only a newer version knows. */
  | { readonly kind: "unusable"; readonly type: SinkType | undefined; readonly problem: string }
);

export function typeOf(sink: Sink): SinkType | undefined {
  return sink.kind === "unusable" ? sink.type : sink.kind;
}

/** A person reads a chat sink, so it gets grouped messages and reminders. The others get each incident as JSON. */
export function isChat(sink: Sink): boolean {
  return CHAT_TYPES.some((type) => type === typeOf(sink));
}

/**
 * Whether `owners` lets the sink have this incident. Heartwood's own failures have no owner, so they go to every sink
 * if each one that could reach a person has `owners`.
 */
export function isRoutedTo(
  sink: Sink,
  { path, owner }: { readonly path: string; readonly owner: string },
  all: readonly Sink[],
): boolean {
  if (sink.owners.length === 0 || sink.owners.includes(owner)) return true;
  return (
    path.startsWith("system/") && !all.some((other) => other.owners.length === 0 && typeOf(other) !== "pool")
  );
}

/** The values that must be masked if a child or a command prints them. */
export function secretsOf(sink: Sink): string[] {
  if (sink.kind === "webhook") return [sink.url, sink.secret];
  if (sink.kind === "command")
    return [sink.command].flat().flatMap((word) => word.match(/https?:[^\s"']+/g) ?? []);
  return "token" in sink ? [sink.url, sink.token] : [];
}
