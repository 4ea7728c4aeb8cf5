import type { IncomingMessage } from "node:http";

const SHOWN_CHARACTERS = 40;

export function queryOf(request: Pick<IncomingMessage, "url">): URLSearchParams {
  return new URLSearchParams(/\?(.*)/s.exec(request.url ?? "")?.[1]);
}

/** Why the query is refused, if it is. To ignore a misspelt parameter would do something else than was asked. */
export function queryProblem(query: URLSearchParams, known: readonly string[]): string | undefined {
  for (const name of query.keys()) {
    const quoted = JSON.stringify(name.slice(0, SHOWN_CHARACTERS));
    if (!known.includes(name))
      return `${quoted} is not a parameter of this URL, which takes ${known.length > 0 ? `only ${known.join(", ")}` : "none"}`;
    if (query.getAll(name).length > 1) return `the parameter ${quoted} is given twice`;
  }
  return undefined;
}
