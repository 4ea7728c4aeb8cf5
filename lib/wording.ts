/** "1 task", "2 tasks". */
export function counted(count: number, one: string, many = `${one}s`): string {
  return `${count} ${count === 1 ? one : many}`;
}

/** "a, b, c and 4 more". */
export function listed(names: readonly string[], most: number): string {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}

/** A generated enum's value as people read it, such as "dead tasks". */
export function wordsOf(names: Readonly<Record<number, string>>, value: number): string {
  return names[value]?.toLowerCase().replaceAll("_", " ") ?? "unknown";
}
