// Words an alert for a person who reads it on a lock screen: what and where, why, the last lines, and what to run.
import { formatDuration } from "../../../lib/config/units.ts";
import { excerptOf } from "../../../lib/excerpt.ts";
import { type ChatMessage, withInstance } from "../../../lib/incidents/chat-message.ts";
import { counted, listed } from "../../../lib/wording.ts";
import type { Alert, OpenEvent } from "./chat-alerts.ts";
import type { Incident } from "./incidents.ts";
import { wordingOf } from "./kinds.ts";
import { type Dependencies, dependentsOf, type Outage, withoutReplica } from "./outages.ts";

const LINES_QUOTED = 5;
/** The most that a message lists. The rest are counted. */
const LISTED = 8;
const PREFIXES: Readonly<Record<OpenEvent, string>> = {
  opened: "",
  update: "Update: ",
  reminder: "Still open: ",
};

export interface Context {
  /** Names the instance. */
  readonly instance: string;
  readonly dependencies: Dependencies;
  /** The likely cause of an incident, by its id. It matters here if that cause is for another owner's sinks. */
  readonly leads: ReadonlyMap<string, Incident>;
  readonly wallMs: number;
}

function nameOf({ path }: Incident): string {
  return path === "/" ? "the root supervisor" : path;
}

function headlineOf(incident: Incident): string {
  return `${nameOf(incident)} ${wordingOf(incident.kind)[0]}`;
}

function commandOf({ path, kind }: Incident): string {
  const command = wordingOf(kind)[1]?.replace("NAME", () => path.split("/")[1] ?? "");
  return `heartwood ${command ?? `why ${path}`}`;
}

function spanOf(ms: number): string {
  return formatDuration(Math.max(Math.round(ms / 1000), 1) * 1000);
}

/** No line at all if there are no items. */
function listLine(label: string, items: readonly string[]): string[] {
  const unique = [...new Set(items)];
  return unique.length > 0 ? [`${label}: ${listed(unique, LISTED)}`] : [];
}

function outputOf({ lastLines }: Incident, count: number): string[] {
  const lines = lastLines.filter((line) => line.trim() !== "");
  // An excerpt starts with the error itself, if a stack trace has pushed that up.
  const excerpt = excerptOf(lines, LINES_QUOTED);
  const shown = excerpt[1] === "…" ? excerpt.slice(0, count) : excerpt.slice(-count);
  return shown.map((line) => `| ${line}`);
}

function otherNamesOf({ lead, affected }: Outage): string[] {
  return [...new Set(affected.filter(({ path }) => path !== lead.path).map(nameOf))].sort();
}

function outsideCauseLines(leading: readonly Incident[], { leads }: Context): string[] {
  const causes = leading.flatMap(({ id }) => leads.get(id) ?? []);
  return listLine(
    "Likely cause",
    causes.map((cause) => `${headlineOf(cause)}${cause.owner && ` (owner: ${cause.owner})`}`),
  );
}

function outageMessage(outage: Outage, event: OpenEvent, context: Context): ChatMessage {
  const { lead, affected } = outage;
  const others = otherNamesOf(outage);
  const named = new Set(affected.map(({ path }) => withoutReplica(path)));
  const dependents = dependentsOf(lead.path, context.dependencies).filter((path) => !named.has(path));
  const more = others.length > 0 ? `, and ${counted(others.length, "more is", "more are")} affected` : "";
  return {
    tone: "alert",
    title: `${PREFIXES[event]}${headlineOf(lead)}${more}`,
    quote: [lead.cause, ...outputOf(lead, LINES_QUOTED)],
    notes: [
      ...outsideCauseLines([lead], context),
      ...listLine("Also affected", others),
      ...listLine("Needed by", dependents),
      ...(event === "opened" ? [] : [`Open for ${spanOf(context.wallMs - lead.openedAtMs)}`]),
      ...(lead.owner ? [`Owner: ${lead.owner}`] : []),
    ],
    commands: [commandOf(lead), ...(lead.acknowledged ? [] : [`heartwood ack ${lead.path}`])],
  };
}

function digestMessage(outages: readonly Outage[], event: OpenEvent, context: Context): ChatMessage {
  const leading = outages.map(({ lead }) => lead);
  const count = outages.reduce((sum, { affected }) => sum + 1 + affected.length, 0);
  const names = [...new Set(leading.map(nameOf))];
  return {
    tone: "alert",
    title: `${PREFIXES[event]}${count} incidents, in ${names.slice(0, 3).join(", ")}${names.length > 3 ? " and more" : ""}`,
    quote: leading.slice(0, LISTED).flatMap((lead) => {
      const cause = lead.cause.startsWith(nameOf(lead)) ? lead.cause : `${nameOf(lead)}: ${lead.cause}`;
      return [cause, ...outputOf(lead, 1)];
    }),
    notes: [
      ...outsideCauseLines(leading, context),
      ...listLine("Not shown", leading.slice(LISTED).map(nameOf)),
      ...listLine("Also affected", outages.flatMap(otherNamesOf)),
    ],
    commands: ["heartwood incidents --open"],
  };
}

function resolvedMessage({ incidents, neverSent, stillOpen }: Alert & { type: "resolved" }): ChatMessage {
  // What was stopped or removed has not recovered, and a title must not suggest that it has.
  const byHand = incidents[0]?.resolved?.by === "person" ? " by hand" : "";
  const [first, ...others] = new Set(incidents.map(nameOf));
  const more = others.length > 0 ? ` and ${others.length} more` : "";
  const but = stillOpen.length > 0 ? `, but ${counted(stillOpen.length, "is", "are")} still open` : "";
  return {
    tone: "resolved",
    title: `Resolved${byHand}: ${first}${more}${but}`,
    quote: incidents.slice(0, LISTED).flatMap((incident) => {
      const { id, cause, openedAtMs, resolved } = incident;
      const line = `${nameOf(incident)}, after ${spanOf((resolved?.atMs ?? 0) - openedAtMs)}: ${resolved?.why}`;
      return neverSent.has(id) ? [line, `| ${cause}`] : [line];
    }),
    notes: [
      ...listLine("Also resolved", incidents.slice(LISTED).map(nameOf)),
      ...listLine("Still open", stillOpen.map(headlineOf)),
    ],
    commands: [stillOpen.length > 0 ? "heartwood incidents --open" : "heartwood check"],
  };
}

export function chatMessageOf(alert: Alert, context: Context): ChatMessage {
  let message: ChatMessage;
  if (alert.type === "outage") message = outageMessage(alert.outage, alert.event, context);
  else if (alert.type === "digest") message = digestMessage(alert.outages, alert.event, context);
  else message = resolvedMessage(alert);
  return { ...message, title: withInstance(message.title, context.instance) };
}
