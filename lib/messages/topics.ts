const MAX_TOPIC_CHARACTERS = 256;

/** A pattern is a topic, or a prefix and then "*". */
export function matchesTopic(pattern: string, topic: string): boolean {
  return pattern.endsWith("*") ? topic.startsWith(pattern.slice(0, -1)) : pattern === topic;
}

/** What is wrong with a topic to publish on, if anything. */
export function topicProblem(topic: string): string | undefined {
  return topic.includes("*") ? `an event's topic cannot hold "*"` : patternProblem(topic);
}

/** What is wrong with a pattern to subscribe to, if anything. */
export function patternProblem(pattern: string): string | undefined {
  if (pattern === "" || pattern.length > MAX_TOPIC_CHARACTERS)
    return `a topic must have 1 to ${MAX_TOPIC_CHARACTERS} characters`;
  return pattern.slice(0, -1).includes("*") ? `"*" can only end a topic` : undefined;
}
