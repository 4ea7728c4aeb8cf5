// Decides which messages a chat sink gets, and when: one for an outage, a digest for a burst, and reminders.
import type { Sink } from "../../../lib/incidents/sink.ts";
import { isRecipient } from "./delivery.ts";
import { causeCountOf, type Incident } from "./incidents.ts";
import type { Progress, SinkProgress, Situation } from "./notify.ts";
import { dependsOnAny, type Outage, outagesOf, SAME_OUTAGE_MS, withoutReplica } from "./outages.ts";

/** A message waits until nothing more has come for this long, so that what belongs together is sent together. */
export const GROUP_WAIT_MS = 5000;
export const LONGEST_WAIT_MS = 60_000;
/** How long the rest of an outage has to recover after its cause has. A parked child's trial takes two minutes. */
export const RECOVERY_WAIT_MS = 180_000;
/** Past these numbers, the rest of what is due at one time goes into a digest. */
const MAX_OUTAGE_MESSAGES = 3;
const MAX_OTHER_MESSAGES = 2;

/** An `update` is about an outage whose lead the sink has been sent before. */
export type OpenEvent = "opened" | "update" | "reminder";

export type Alert =
  | { readonly type: "outage"; readonly event: OpenEvent; readonly outage: Outage }
  | { readonly type: "digest"; readonly event: OpenEvent; readonly outages: readonly Outage[] }
  | {
      readonly type: "resolved";
      /** Causes come first. */
      readonly incidents: readonly Incident[];
      /** The ids of those that were over before the sink was sent their opening. */
      readonly neverSent: ReadonlySet<string>;
      /** What is left of their outages, and other incidents of the same paths. */
      readonly stillOpen: readonly Incident[];
    };

/** `busy` is while the sink has yet to take an earlier message. `closing` is the last chance before a shutdown. */
export type SinkState = "ready" | "busy" | "closing";

type Reason = "new" | "reminder" | "resolved";

/** What is known while one sink's messages are planned. `progress` is changed in place. */
interface Plan extends Situation {
  readonly progress: Map<string, Progress>;
  /** The open incidents that the sink may be sent. */
  readonly open: readonly Incident[];
}

/** The clock may have been set back. */
function since(thenMs: number, { wallMs }: Situation): number {
  return Math.abs(wallMs - thenMs);
}

/** Gives each incident that is new to the sink its progress, and drops or marks the progress of muted ones. */
function startPlan(sink: Sink, before: SinkProgress, situation: Situation): Plan {
  const progress = new Map<string, Progress>();
  const open: Incident[] = [];
  for (const [id, incident] of situation.incidents) {
    const sent = before.get(id);
    if (incident.resolved && !sent) continue;
    if (situation.muted.has(id)) {
      if (sent?.causes)
        progress.set(id, sent.wasMuted ? sent : { ...sent, wasMuted: true, dueSinceMs: undefined });
    } else if (isRecipient(sink, incident, situation.sinks)) {
      progress.set(id, sent ?? { causes: 0, sentAtMs: 0 });
      if (!incident.resolved) open.push(incident);
    } else if (sent?.causes) progress.set(id, sent);
  }
  return { ...situation, progress, open };
}

function reasonToSendResolved({ lead: leadId = "" }: Progress, plan: Plan): Reason | undefined {
  const lead = plan.incidents.get(leadId);
  if (lead && !lead.resolved) return undefined;
  // It is sent with the resolution of its lead, or else with the last of the others.
  const waitsForOthers =
    lead?.resolved &&
    since(lead.resolved.atMs, plan) < RECOVERY_WAIT_MS &&
    !plan.progress.has(leadId) &&
    plan.open.some(({ id }) => plan.progress.get(id)?.lead === leadId);
  return waitsForOthers ? undefined : "resolved";
}

function reasonToSendOpen(sink: Sink, incident: Incident, sent: Progress, plan: Plan): Reason | undefined {
  const lead = plan.incidents.get(sent.lead ?? "");
  // The messages about its lead stand for it, so acknowledging or muting the lead quiets the whole outage.
  if (
    lead?.resolved
      ? since(lead.resolved.atMs, plan) < RECOVERY_WAIT_MS
      : lead && isRecipient(sink, lead, plan.sinks)
  )
    return undefined;
  if (sent.causes < causeCountOf(incident)) return "new";
  if (incident.acknowledged) return undefined;
  const hasOutlastedLead = sent.lead !== undefined;
  const isOverdue = plan.remindMs !== null && since(sent.sentAtMs, plan) >= plan.remindMs;
  return hasOutlastedLead || sent.wasMuted || isOverdue ? "reminder" : undefined;
}

/** Why each incident is due for a message. It notes in the progress since when. */
function findDue(sink: Sink, plan: Plan): Map<Incident, Reason> {
  const due = new Map<Incident, Reason>();
  const open = new Set(plan.open);
  for (const [id, sent] of plan.progress) {
    const incident = plan.incidents.get(id);
    if (!incident || plan.muted.has(id)) continue;
    let reason: Reason | undefined;
    if (incident.resolved) reason = reasonToSendResolved(sent, plan);
    else if (open.has(incident)) reason = reasonToSendOpen(sink, incident, sent, plan);
    if (reason) due.set(incident, reason);
    const dueSinceMs = reason && (sent.dueSinceMs ?? plan.wallMs);
    if (dueSinceMs !== sent.dueSinceMs) plan.progress.set(id, { ...sent, dueSinceMs });
  }
  return due;
}

function isTimeToSend(due: ReadonlyMap<Incident, Reason>, plan: Plan): boolean {
  const waitedMs = [...due.keys()].map(({ id }) => since(plan.progress.get(id)?.dueSinceMs ?? 0, plan));
  if (waitedMs.some((ms) => ms >= LONGEST_WAIT_MS)) return true;
  if (waitedMs.some((ms) => ms < GROUP_WAIT_MS)) return false;
  // A child often gives up before what it depends on has used its restarts and has an incident to lead with.
  return !outagesOf(plan.open, plan.dependencies).some(
    ({ lead }) =>
      due.get(lead) === "new" && dependsOnAny(lead.culprit || lead.path, plan.restarting, plan.dependencies),
  );
}

/** Whether a person who has been told of the lead would expect this too. One more replica that fails is news. */
function isExpected(incident: Incident, lead: Incident): boolean {
  const isSibling =
    incident.path !== lead.path && withoutReplica(incident.path) === withoutReplica(lead.path);
  return lead.kind !== "flapping" && !isSibling && incident.openedAtMs - lead.openedAtMs <= SAME_OUTAGE_MS;
}

/** The outages that get a message, each with its event. All of their incidents are marked as sent. */
function takeOutages(due: ReadonlyMap<Incident, Reason>, plan: Plan): [Outage, OpenEvent][] {
  const markSent = (incident: Incident, lead?: string): unknown =>
    plan.progress.set(incident.id, { causes: causeCountOf(incident), sentAtMs: plan.wallMs, lead });
  return outagesOf(plan.open, plan.dependencies).flatMap((outage): [Outage, OpenEvent][] => {
    const { lead, affected } = outage;
    const dueHere = [lead, ...affected].filter((incident) => due.has(incident));
    if (dueHere.length === 0) return [];
    const isNew = (incident: Incident): boolean => due.get(incident) === "new";
    const leadProgress = plan.progress.get(lead.id);
    // A lead that is itself waiting to recover after an earlier outage has no message of its own to stand for the rest.
    const isKnown = !due.has(lead) && leadProgress?.lead === undefined;
    for (const incident of affected) markSent(incident, lead.id);
    if (isKnown && dueHere.every((incident) => isNew(incident) && isExpected(incident, lead))) return [];
    markSent(lead);
    if (!leadProgress?.causes) return [[outage, "opened"]];
    return [[outage, dueHere.some(isNew) ? "update" : "reminder"]];
  });
}

function takeResolved(due: ReadonlyMap<Incident, Reason>, plan: Plan): Alert[] {
  const resolved = [...due.keys()].filter((incident) => incident.resolved);
  if (resolved.length === 0) return [];
  const leadOf = ({ id }: Incident): string => plan.progress.get(id)?.lead ?? id;
  const [leads, paths] = [new Set(resolved.map(leadOf)), new Set(resolved.map(({ path }) => path))];
  const alert: Alert = {
    type: "resolved",
    incidents: resolved.toSorted((a, b) => Number(leadOf(a) !== a.id) - Number(leadOf(b) !== b.id)),
    neverSent: new Set(resolved.map(({ id }) => id).filter((id) => !plan.progress.get(id)?.causes)),
    stillOpen: plan.open.filter((incident) => leads.has(leadOf(incident)) || paths.has(incident.path)),
  };
  for (const { id } of resolved) plan.progress.delete(id);
  return [alert];
}

function alertsOf(all: readonly [Outage, OpenEvent][], digestEvent: OpenEvent): Alert[] {
  const large = all.filter(([{ affected }]) => affected.length > 0).slice(0, MAX_OUTAGE_MESSAGES);
  const rest = all.filter((each) => !large.includes(each));
  const single = ([outage, event]: [Outage, OpenEvent]): Alert => ({ type: "outage", event, outage });
  if (rest.length <= MAX_OTHER_MESSAGES) return [...large, ...rest].map(single);
  return [
    ...large.map(single),
    { type: "digest", event: digestEvent, outages: rest.map(([outage]) => outage) },
  ];
}

/**
 * Nothing is sent while the sink is busy. So a sink that was down for a day gets a summary of what happened, and not
 * a day's messages.
 */
export function planChat(
  sink: Sink,
  before: SinkProgress,
  situation: Situation,
  state: SinkState,
): { progress: SinkProgress; send: Alert[] } {
  const plan = startPlan(sink, before, situation);
  const due = findDue(sink, plan);
  const sendsNow = due.size > 0 && (state === "closing" || (state === "ready" && isTimeToSend(due, plan)));
  if (!sendsNow) return { progress: plan.progress, send: [] };
  // What is still open comes last, so that it is on top on a lock screen.
  const resolved = takeResolved(due, plan);
  const outages = takeOutages(due, plan);
  const reminders = outages.filter(([, event]) => event === "reminder");
  const news = outages.filter(([, event]) => event !== "reminder");
  const send = [...resolved, ...alertsOf(reminders, "reminder"), ...alertsOf(news, "opened")];
  return { progress: plan.progress, send };
}
