/** A task's id begins with its pool's name and a dot. Empty for any other text. */
export function poolOfTask(id: string): string {
  return id.slice(0, Math.max(id.indexOf("."), 0));
}

/** A lease's id is its task's, a dot and a number. */
export function taskOfLease(id: string): string {
  return id.slice(0, id.lastIndexOf("."));
}

/** Begins each line that a task writes to its worker's log. */
export function logPrefixOf(id: string): string {
  return `[${id}] `;
}
