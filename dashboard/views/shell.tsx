import { useEffect, useRef } from "preact/hooks";
import { useRoute } from "../data/address.ts";
import type { Api } from "../data/api.ts";
import { type Live, useLive } from "../data/live.ts";
import { type Query, usePolled } from "../data/polled.ts";
import { JOBS, OPEN_INCIDENTS, POOLS, resolvedIncidents } from "../data/queries.ts";
import { formatSpan } from "../model/format.ts";
import { hashOf, type Page, type Route } from "../model/route.ts";
import type { Status } from "../model/status.ts";
import { ChildPage } from "./child.tsx";
import { IncidentsPage } from "./incidents.tsx";
import { JobsPage } from "./jobs.tsx";
import { OutputPage } from "./output.tsx";
import { Overview } from "./overview.tsx";
import { Badge, Notice, Time, Today } from "./parts.tsx";
import { PoolsPage } from "./pools.tsx";
import { summaryOf } from "./problems.tsx";
import { ThemeButton } from "./theme.tsx";
import { TimelinePage } from "./timeline.tsx";
import { TokensPage } from "./tokens.tsx";
import { Tree } from "./tree.tsx";
import { SWEEP, VerdictsPage } from "./verdicts.tsx";

/** How long an outage is still spoken of after its end, so that a short one is seen at all. */
const OUTAGE_NOTE_MS = 10_000;
const READ_AHEAD_MS = 60_000;

const PAGES: Record<Exclude<Page, "child">, string> = {
  tree: "Overview",
  timeline: "Timeline",
  output: "Output",
  incidents: "Incidents",
  pools: "Pools",
  jobs: "Jobs",
  verdicts: "Verdicts",
  tokens: "Tokens",
};

const CONNECTIONS: Record<Live["connection"], Status> = {
  connecting: { label: "Connecting", tone: "busy" },
  live: { label: "Live", tone: "idle" },
  late: { label: "Waiting", tone: "warn" },
  lost: { label: "Offline", tone: "bad" },
};

function Content({ live, route: { page, path, params } }: { live: Live; route: Route }) {
  if (page === "timeline") return <TimelinePage live={live} params={params} />;
  if (page === "output") return <OutputPage live={live} path={path} params={params} />;
  if (page === "verdicts") return <VerdictsPage live={live} />;
  if (page === "tokens") return <TokensPage live={live} />;
  if (page === "jobs") return <JobsPage live={live} />;
  if (page === "pools") return <PoolsPage live={live} name={path} params={params} />;
  if (page === "incidents") return <IncidentsPage live={live} />;
  const selected = page === "child" ? path : undefined;
  return (
    <div class={selected ? "split has-child" : "split"}>
      <Tree live={live} selected={selected} params={params} />
      {selected ? (
        <ChildPage key={path} live={live} path={path} params={params} />
      ) : (
        <Overview live={live} params={params} />
      )}
    </div>
  );
}

function ConnectionNotice({ live: { connection, failure, readAtMs, outage, skewMs } }: { live: Live }) {
  if (connection === "lost" || connection === "late")
    return (
      <Notice tone="bad">
        <strong>{failure ? "Connection lost:" : "No answer yet:"}</strong>{" "}
        {failure ?? "the supervisor is slow, or out of reach"}. Trying again.{" "}
        {readAtMs && (
          <>
            What you see is from <Time wallMs={readAtMs} />.
          </>
        )}
      </Notice>
    );
  if (!outage || Date.now() - outage.toMs > OUTAGE_NOTE_MS) return null;
  return (
    <Notice tone="idle">
      The connection is back. It was lost at <Time wallMs={outage.fromMs + skewMs} />, for{" "}
      {formatSpan(Math.max(outage.toMs - outage.fromMs, 1000))}.
    </Notice>
  );
}

/** Reads a page's list now and then before anyone asks, so that the page has something to show in an outage. */
function useReadAhead<T>(live: Live, query: Query<T>, isShown: boolean): void {
  usePolled({ ...live, refreshes: 0 }, isShown ? undefined : { ...query, everyMs: READ_AHEAD_MS });
}

function titleOf({ page, path }: Route): string {
  if (page === "child") return path;
  return path && page !== "tree" ? `${PAGES[page]}: ${path}` : PAGES[page];
}

export function Shell(props: { api: Api; onAnswer: (isRefused: boolean) => void; onSignOut: () => void }) {
  const { api, onAnswer } = props;
  const live = useLive(api);
  const route = useRoute();
  const { page, path } = route;
  const instance = usePolled(live, {
    key: "instance",
    everyMs: READ_AHEAD_MS,
    load: ({ supervisor }, options) => supervisor.getInstance({}, options),
  }).value;
  const incidents = usePolled(live, OPEN_INCIDENTS);
  useReadAhead(live, POOLS, page === "pools");
  useReadAhead(live, SWEEP, page === "verdicts");
  useReadAhead(live, JOBS, page === "jobs");
  useReadAhead(live, resolvedIncidents(50), page === "incidents" || page === "timeline");
  // An instance goes by the name of the folder that holds its config.
  const name = instance?.configFile.split(/[\\/]/).at(-2);
  const summary = summaryOf(live);
  const hasAnswered = live.readAtMs !== undefined;
  const main = useRef<HTMLElement>(null);

  useEffect(() => {
    main.current?.scrollTo(0, 0);
    // A link that has gone with its page would leave the keyboard at the very top.
    if (hasAnswered && document.activeElement === document.body) main.current?.focus();
  }, [page, path]);
  useEffect(() => {
    if (live.isRefused || hasAnswered) onAnswer(Boolean(live.isRefused));
  }, [live.isRefused, hasAnswered]);
  const isAmiss = summary.tone === "bad" || summary.tone === "warn";
  const title = [isAmiss && summary.label, titleOf(route), name, "Heartwood"].filter(Boolean).join(" · ");
  useEffect(() => {
    document.title = title;
  }, [title]);

  const pages = Object.entries(PAGES).filter(([each]) => each !== "tokens" || api.canControl);
  const open = incidents.failure ? "?" : incidents.value?.length;
  return (
    <Today.Provider value={new Date(live.nowMs).setHours(0, 0, 0, 0)}>
      <div class="shell">
        <header class="top">
          <button type="button" class="skip" onClick={() => main.current?.focus()}>
            Skip to the page
          </button>
          <a class="brand" href="#/" title={instance && `Heartwood ${instance.version}`}>
            <img src="/dashboard/icon.svg" alt="Heartwood" width="22" height="22" />
            <span class="instance">{name ?? "Heartwood"}</span>
          </a>
          <a class="summary" href="#/" aria-live="polite">
            <Badge {...summary} />
          </a>
          <nav aria-label="Pages">
            {pages.map(([each, label]) => (
              <a
                key={each}
                href={hashOf({ page: each as Page })}
                aria-current={each === (page === "child" ? "tree" : page) ? "page" : undefined}
              >
                {label}
                {each === "incidents" && Boolean(open) && (
                  <span class="count bad" title={open === "?" ? "cannot be read" : "open incidents"}>
                    {open}
                  </span>
                )}
              </a>
            ))}
          </nav>
          <div class="session">
            {!api.canControl && <span class="chip">read-only</span>}
            <span role="status" aria-label="Connection" class="connection">
              <Badge {...CONNECTIONS[live.connection]} />
            </span>
            <ThemeButton />
            <button type="button" class="quiet" onClick={props.onSignOut}>
              Sign out
            </button>
          </div>
        </header>
        <ConnectionNotice live={live} />
        <main ref={main} tabIndex={-1} class={live.connection === "live" ? undefined : "stale"}>
          <Content live={live} route={route} />
        </main>
      </div>
    </Today.Provider>
  );
}
