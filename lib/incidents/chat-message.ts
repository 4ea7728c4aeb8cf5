/** A message for a person, before it is put into one chat service's format. Waiting deliveries store it as JSON. */
export interface ChatMessage {
  readonly tone: "alert" | "resolved" | "test";
  /** What happened, and where. */
  readonly title: string;
  /** The cause and the last lines of output. This is the only part that may hold a child's text. */
  readonly quote: readonly string[];
  readonly notes: readonly string[];
  /** What to run next. */
  readonly commands: readonly string[];
}

/** Adds the name of the instance to a title, if that is known. */
export function withInstance(title: string, instance: string): string {
  return instance === "" ? title : `${title} (${instance})`;
}
