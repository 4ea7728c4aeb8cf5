// An incident leaves the machine and quotes a child's output, which may hold the child's secrets.

/** A shorter value, such as "info" or "8080", is no secret and would match ordinary text. */
const SHORTEST_VALUE = 8;
const TOKEN = /hw1\.[\w-]+\.[\w-]+/g;

/** Makes a function that writes ${NAME} for each of these values, and hides Heartwood's own tokens. */
export function maskOf(nameByValue: Readonly<Record<string, string>>): (text: string) => string {
  // Output is kept by the line, so a value of several lines is looked for by the line too.
  const longestFirst = Object.entries(nameByValue)
    .flatMap(([value, name]) => value.split(/\r?\n/).map((part) => ({ part: part.trim(), name })))
    .filter(({ part }) => part.length >= SHORTEST_VALUE)
    .sort((a, b) => b.part.length - a.part.length);
  return (text) =>
    longestFirst.reduce(
      (rest, { part, name }) => rest.replaceAll(part, () => `\${${name}}`),
      text.replace(TOKEN, () => "${HEARTWOOD_TOKEN}"),
    );
}
