// A child's output may hold its secrets, and is quoted in incidents, replies and pages that others read.
import { isIP } from "node:net";

/** A shorter value, such as "info" or "8080", is no secret and would match ordinary text. */
export const SHORTEST_SECRET = 8;
/** What the system or a shell sets to say who and where we are. To hide it would only spoil a stack trace. */
const PUBLIC_NAME =
  /^(_|(OLD)?PWD|HOME|USER(NAME|PROFILE)?|LOGNAME|HOSTNAME|SHELL|(PYTHON|NODE_|MAN)?PATH|NODE_ENV|LANG|LC_\w+|TZ|(COLOR)?TERM|TMPDIR|TE?MP|XDG_\w+|VIRTUAL_ENV|CONDA_PREFIX|(LOCAL)?APPDATA|SYSTEMROOT)$/i;
const TOKEN = /hw1\.[\w-]+\.[\w-]+/g;

/** Node.js takes 4 ms to compile its pattern for IPv6, so only what looks like an address is put to it. */
function isAddress(value: string): boolean {
  return /^[\da-f.:]+(%|$)/i.test(value) && /[.:]/.test(value) && isIP(value) !== 0;
}

export function mayBeSecret(name: string, value: string): boolean {
  return (
    value.length >= SHORTEST_SECRET && !PUBLIC_NAME.test(name) && value !== "localhost" && !isAddress(value)
  );
}

/** Output is kept by the line, so a value of several lines is looked for by the line too. */
export function secretLinesOf(name: string, value: string): string[] {
  return value
    .split(/\r?\n/)
    .map((line) => line.trim())
    .filter((line) => mayBeSecret(name, line));
}

/** Makes a function that writes ${NAME} for each of these values, and hides Heartwood's own tokens. */
export function maskOf(nameByValue: Readonly<Record<string, string>>): (text: string) => string {
  const longestFirst = Object.entries(nameByValue)
    .flatMap(([value, name]) => secretLinesOf(name, value).map((part) => ({ part, name })))
    .sort((a, b) => b.part.length - a.part.length);
  return (text) =>
    longestFirst.reduce(
      (rest, { part, name }) => rest.replaceAll(part, () => `\${${name}}`),
      text.replace(TOKEN, () => "${HEARTWOOD_TOKEN}"),
    );
}
