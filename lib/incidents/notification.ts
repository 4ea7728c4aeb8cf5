// The JSON that a sink gets about an incident, and how it is posted to a webhook.
import { createHmac } from "node:crypto";
import { create, toJson } from "@bufbuild/protobuf";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { type Incident, IncidentSchema, IncidentState } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { callUrl, StatusError, type Target } from "../http/call.ts";

/** The statuses that refuse one request for what it holds, so that sending it again is no use. */
const REFUSALS = [400, 406, 409, 413, 415, 422];
/** The statuses that do not depend on the body. Any other may come from a filter or a bug that a child's text triggers. */
const UNRELATED_TO_BODY = [401, 404, 405, 408, 410, 429, 502, 503, 504];
/** After this many failures in a row, the fault is taken not to be temporary. */
const FAILURES_BEFORE_SHORT_FORM = 5;

export interface Notification {
  /** The same on every attempt and for every sink. */
  readonly id: string;
  readonly body: string;
}

export interface Webhook extends Target {
  /** Empty if its deliveries are not signed. */
  readonly secret: string;
}

export function notificationOf(incident: Incident): Notification {
  const { state, path, cause, resolution, causesTold } = incident;
  const event = state === IncidentState.RESOLVED ? "resolved" : "opened";
  const isNewCause = event === "opened" && causesTold > 1;
  const id = `${incident.id}.${event}${isNewCause ? `.${causesTold}` : ""}`;
  const heading = isNewCause ? "New cause of the open incident" : `Incident ${event}`;
  const body = JSON.stringify({
    id,
    event,
    text: `${heading} for ${path}: ${event === "resolved" ? resolution : cause}`,
    incident: toJson(IncidentSchema, incident, { alwaysEmitImplicit: true }),
  });
  return { id, body };
}

/** It has the fields of any other notification, so that a receiver can read it, and `test` as its event. */
export function testNotificationOf(id: string, text: string): Notification {
  const time = timestampNow();
  const incident = create(IncidentSchema, {
    id,
    path: "system/restart-manager",
    cause: text,
    openTime: time,
    updateTime: time,
  });
  const json = toJson(IncidentSchema, incident, { alwaysEmitImplicit: true });
  return {
    id: `${id}.test`,
    body: JSON.stringify({ id: `${id}.test`, event: "test", text, incident: json }),
  };
}

/** The same notification with no text that a child wrote, which is all that can make one large or strange. */
function shortened({ id, body }: Notification): Notification {
  const { event, incident } = JSON.parse(body);
  const cause = "the receiver refused the full text; `heartwood incidents` shows it";
  const text = `Incident ${event} for ${incident.path}: ${cause}`;
  return { id, body: JSON.stringify({ id, event, text, incident: { ...incident, cause, lastLines: [] } }) };
}

function headersOf(secret: string, { id, body }: Notification): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / 1000));
  const signature = createHmac("sha256", secret).update(`${timestamp}.${body}`).digest("hex");
  return {
    "Content-Type": "application/json",
    "Heartwood-Id": id,
    "Heartwood-Timestamp": timestamp,
    ...(secret !== "" && { "Heartwood-Signature": `sha256=${signature}` }),
  };
}

/** Whether a webhook will never take this delivery, though it may take the next. */
export function isRefusal(error: unknown): boolean {
  return error instanceof StatusError && REFUSALS.includes(error.status);
}

export function mayBeCausedByText(error: unknown, failures: number): boolean {
  if (!(error instanceof StatusError) || error.retryAfterMs > 0) return false;
  return (
    isRefusal(error) ||
    (failures >= FAILURES_BEFORE_SHORT_FORM &&
      error.status >= 400 &&
      !UNRELATED_TO_BODY.includes(error.status))
  );
}

/** One attempt, after this many that failed. If the text may be at fault, a short form follows at once. */
export async function postWebhook(
  webhook: Webhook,
  notification: Notification,
  failures: number,
  signal: AbortSignal,
): Promise<"delivered" | "shortened"> {
  const post = (sent: Notification): Promise<unknown> =>
    callUrl(webhook, { method: "POST", headers: headersOf(webhook.secret, sent), body: sent.body }, signal);
  try {
    await post(notification);
    return "delivered";
  } catch (error) {
    if (!mayBeCausedByText(error, failures)) throw error;
    await post(shortened(notification));
    return "shortened";
  }
}
