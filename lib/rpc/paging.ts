import { invalid } from "./refusals.ts";

export const MAX_PAGE_SIZE = 1000;

export interface PageRequest {
  readonly pageSize: number;
  readonly pageToken: string;
}

/** Cuts one page from a list that is in memory. */
export function pageOf<T>(all: readonly T[], request: PageRequest): { items: T[]; nextPageToken: string } {
  if (!/^\d*$/.test(request.pageToken))
    throw invalid("BAD_PAGE_TOKEN", "page_token is not one that this call returned");
  const start = Number(request.pageToken);
  const end = start + Math.min(request.pageSize || MAX_PAGE_SIZE, MAX_PAGE_SIZE);
  return { items: all.slice(start, end), nextPageToken: end < all.length ? String(end) : "" };
}
