// Reads a list call page by page. The dashboard uses this too, so it imports nothing of Node.js.

interface Paged {
  readonly nextPageToken: string;
}

type FetchPage<Page> = (pageToken: string) => Promise<Page>;

/** Fetches each page only when it is asked for. */
export async function* eachPage<Page extends Paged>(fetchPage: FetchPage<Page>): AsyncGenerator<Page> {
  let pageToken = "";
  do {
    const page = await fetchPage(pageToken);
    yield page;
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
}

export async function allPages<Page extends Paged>(fetchPage: FetchPage<Page>): Promise<[Page, ...Page[]]> {
  const pages: Page[] = [];
  for await (const page of eachPage(fetchPage)) pages.push(page);
  return pages as [Page, ...Page[]];
}

/** The items in this field of every page. */
export async function allItems<Field extends string, Page extends Paged & Record<Field, unknown[]>>(
  field: Field,
  fetchPage: FetchPage<Page>,
): Promise<Page[Field]> {
  return (await allPages(fetchPage)).flatMap((page) => page[field]) as Page[Field];
}
