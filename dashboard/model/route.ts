// The address of each page: #/PAGE/PATH?PARAMS.
const PAGES = [
  "tree",
  "child",
  "timeline",
  "output",
  "jobs",
  "pools",
  "incidents",
  "verdicts",
  "tokens",
] as const;

export type Page = (typeof PAGES)[number];

/** One that is undefined or empty is left out of the address. */
export type Params = Readonly<Record<string, string | undefined>>;

export interface Route {
  readonly page: Page;
  /** A child's path, or a pool's name. */
  readonly path: string;
  readonly params: Params;
}

export function routeOf(hash: string): Route {
  const [, name, path = "", query] = /^#\/(\w*)(?:\/([^?]*))?(?:\?(.*))?$/.exec(hash) ?? [];
  const page = PAGES.find((known) => known === name && (known !== "child" || path !== ""));
  return {
    page: page ?? "tree",
    path: page ? path : "",
    params: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** A path holds only characters that are safe in a URL. */
export function hashOf({ page, path = "", params = {} }: Pick<Route, "page"> & Partial<Route>): string {
  const query = String(
    new URLSearchParams(Object.entries(params).flatMap(([name, value]) => (value ? [[name, value]] : []))),
  );
  const place = page === "tree" ? "" : [page, path === "/" ? "" : path].filter(Boolean).join("/");
  return `#/${place}${query && `?${query}`}`;
}

export function childLink(path: string, params?: Params): string {
  return hashOf({ page: path === "" || path === "/" ? "tree" : "child", path, params });
}

/** To the output of a child, or of all under it, at a moment or else now. */
export function outputLink(path: string, wallMs?: number): string {
  return hashOf({
    page: "output",
    path,
    params: { at: wallMs ? new Date(wallMs).toISOString() : undefined },
  });
}

export function tasksLink(pool: string, params?: Params): string {
  return hashOf({ page: "pools", path: pool, params });
}
