// The spending limits that cover a path, and what has been spent under it.
import { type Spend, SpendState } from "../../gen/heartwood/supervisor/v1/spend_pb.ts";
import { allItems } from "../../lib/client/paging.ts";
import { describeSpend, percentOf, spendStateWord } from "../../lib/spend/wording.ts";
import type { Actions } from "../data/actions.ts";
import type { Live } from "../data/live.ts";
import { type Query, usePolled } from "../data/polled.ts";
import { msOf } from "../model/format.ts";
import type { Report } from "../model/reports.ts";
import type { Tone } from "../model/status.ts";
import { ActionButton } from "./actions.tsx";
import { Badge, Card, Empty, Freshness, PathLink, Time } from "./parts.tsx";

const LISTED = 20;
const TONES: Partial<Record<SpendState, Tone>> = {
  [SpendState.WITHIN]: "good",
  [SpendState.NEAR]: "warn",
  [SpendState.REACHED]: "bad",
};

function spendAt(path: string): Query<Spend[]> {
  return {
    key: `spend ${path}`,
    everyMs: 3000,
    load: ({ supervisor }, options) =>
      allItems("spend", (pageToken) => supervisor.listSpend({ path, pageToken }, options)),
  };
}

async function reset({ api }: Live, path: string): Promise<Report> {
  await api.supervisor.resetSpend({ path });
  return { tone: "good", title: `Cleared the spending of ${path}.` };
}

function Meter({ spend }: { spend: Spend }) {
  const { path, meter, max, state, resumeTime } = spend;
  const tone = TONES[state] ?? "idle";
  return (
    <li>
      <span>
        <PathLink path={path} /> {describeSpend(spend)}
        {resumeTime && (
          <>
            , and rests until <Time wallMs={msOf(resumeTime)} />
          </>
        )}
      </span>
      {max > 0 ? (
        <progress class={tone} max={100} value={percentOf(spend)} aria-label={`${meter} of ${path}`} />
      ) : (
        <span />
      )}
      <Badge label={spendStateWord(spend)} tone={tone} />
    </li>
  );
}

/** The overview, whose path is empty, has only the limits. There is no card where there is no meter. */
export function Spending({ live, path, actions }: { live: Live; path: string; actions?: Actions }) {
  const found = usePolled(live, spendAt(path), [live.tree.get(path)?.child.state]);
  const fullestFirst = (found.value ?? [])
    .filter(({ max }) => max > 0 || path !== "")
    .sort((a, b) => (b.max > 0 ? percentOf(b) : -1) - (a.max > 0 ? percentOf(a) : -1) || b.spent - a.spent);
  if (fullestFirst.length === 0) return null;
  const tools = actions &&
    live.api.canControl &&
    fullestFirst.some((each) => each.path === path && each.spent > 0) && (
      <ActionButton
        actions={actions}
        name="The reset"
        act={() => reset(live, path)}
        question={`Clear what ${path} has spent? It may then spend its whole limit again.`}
      >
        Reset
      </ActionButton>
    );
  return (
    <Card title="Spending" tools={tools}>
      <Freshness live={live} of={found} what="the spending" />
      <ul class="meters">
        {fullestFirst.slice(0, LISTED).map((spend) => (
          <Meter key={`${spend.path} ${spend.meter}`} spend={spend} />
        ))}
      </ul>
      {fullestFirst.length > LISTED && (
        <Empty>There are {fullestFirst.length - LISTED} more, which the command spend lists.</Empty>
      )}
    </Card>
  );
}
