// A button that changes something, and the account of what came of it.
import type { ComponentChildren } from "preact";
import type { Act, Actions, DatedReport } from "../data/actions.ts";
import { Empty, Notice, PathLink, Sentence, Time } from "./parts.tsx";
import { LastLines } from "./terminal.tsx";

const LISTED_ITEMS = 20;
const QUOTED_LINES = 10;

interface ActionProps {
  readonly actions: Actions;
  /** As `Actions.run` takes it. */
  readonly name: string;
  readonly act: Act;
  readonly isOff?: boolean;
  /** Asked first. */
  readonly question?: string;
  readonly children: ComponentChildren;
}

export function ActionButton({ actions, name, act, isOff, question, children }: ActionProps) {
  const isBusy = actions.busy.includes(name);
  const onClick = ({ detail }: MouseEvent): void => {
    // The second click of a double click may even land on another button, which has moved up meanwhile.
    if (isOff || isBusy || detail > 1) return;
    if (!question || confirm(question)) void actions.run(name, act);
  };
  return (
    // A button that is really disabled would lose the keyboard's focus.
    <button
      type="button"
      aria-disabled={isOff || isBusy}
      aria-busy={isBusy}
      onClick={onClick}
      onKeyDown={(event) => event.repeat && event.key === "Enter" && event.preventDefault()}
    >
      {children}
    </button>
  );
}

function ReportNotice({ report, onDismiss }: { report: DatedReport; onDismiss: () => void }) {
  const { tone, title, text, items = [], atMs } = report;
  return (
    <Notice tone={tone}>
      <div class="report">
        <p>
          <strong>{title}</strong> {text && <Sentence text={text} />}
        </p>
        <Time wallMs={atMs} />
        <button type="button" class="small" onClick={onDismiss}>
          Dismiss
        </button>
      </div>
      {items.slice(0, LISTED_ITEMS).map(({ path, text, lastLines = [] }) => (
        <div key={path + text} class="reported">
          <PathLink path={path} /> <Sentence text={text} />
          <LastLines lines={lastLines.slice(-QUOTED_LINES)} />
        </div>
      ))}
      {items.length > LISTED_ITEMS && (
        <Empty>There are {items.length - LISTED_ITEMS} more, which the timeline has.</Empty>
      )}
    </Notice>
  );
}

export function ActionReport({ actions: { reports, busy, dismiss } }: { actions: Actions }) {
  const underWay = busy.findLast((name) => !reports.some((report) => report.name === name));
  return (
    <>
      {underWay && <Notice tone="busy">{underWay} is under way…</Notice>}
      {reports.map((report) => (
        <ReportNotice key={report.name} report={report} onDismiss={() => dismiss(report)} />
      ))}
    </>
  );
}
