import { formatDuration } from "../../../../../lib/config/units.ts";

/** What is wrong with one of a child's sockets. */
export type SocketFault = { readonly name: string } & (
  | { readonly kind: "stalled"; readonly waitedMs: number }
  | { readonly kind: "file_removed" }
  /** Its runs still have it, and we do not. */
  | { readonly kind: "lost" }
);

const IN_USE = /\b(address|port|connection)\b.{0,30} in use/i;
const BIND_PROBLEMS: Readonly<Record<string, string>> = {
  EADDRINUSE: "it is in use by another program",
  EACCES: "permission denied",
  EADDRNOTAVAIL: "this machine has no such address",
  EAFNOSUPPORT: "this machine has no IPv6",
};

const ADVICE = "a program must use the socket that it is handed (LISTEN_FDS), and a script must `exec` it";

export function describeBindError(name: string, code: string): string {
  const isPath = name.startsWith("/");
  const problem =
    isPath && code === "EADDRINUSE" ? "another program's socket or file is there" : BIND_PROBLEMS[code];
  return `Heartwood cannot listen on ${name} for it: ${problem ?? code}`;
}

/** What to add to a failed run's exit, if its last lines show that it tried to bind one of these addresses itself. */
export function hintFor(names: readonly string[], lastLines: readonly string[]): string | undefined {
  const complaint = lastLines.findLast((line) => IN_USE.test(line));
  if (complaint === undefined) return undefined;
  // Some runtimes name the port, and then it may be another one.
  const port = /(?::|', )(\d+)(?:\)|: bind|\s*$)/.exec(complaint)?.[1];
  const name = port === undefined ? names[0] : names.find((each) => each.endsWith(`:${port}`));
  return name && `it seems to bind ${name} itself, which Heartwood holds for it; ${ADVICE}`;
}

/** A sentence about the child, to be shown after a colon. */
export function describeSocketFault(fault: SocketFault): string {
  switch (fault.kind) {
    case "stalled": {
      const waited = formatDuration(Math.floor(fault.waitedMs / 1000) * 1000);
      return `connections to ${fault.name} have waited for ${waited}, so it is stuck, overloaded or does not use the socket that it is handed (LISTEN_FDS)`;
    }
    case "file_removed":
      return `its socket's file, ${fault.name}, has been removed; a restart makes it again`;
    case "lost":
      return `Heartwood lost its hold on ${fault.name} when all its own processes died; stop and start the child to have it held again`;
  }
}
