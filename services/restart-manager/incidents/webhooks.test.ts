import { expect, onTestFinished, test } from "vitest";
import { notificationOf, postWebhook } from "../../../lib/incidents/notification.ts";
import { RpcError, Status } from "../../../lib/rpc/errors.ts";
import { SILENT_LOG } from "../../../lib/service/log.ts";
import { chatService } from "../../../test/support/chat.ts";
import { httpServer } from "../../../test/support/http.ts";
import { until } from "../../../test/support/until.ts";
import { Store } from "../store.ts";
import { Incidents } from "./incidents.ts";
import { Outbox } from "./outbox.ts";
import { senderOf } from "./send.ts";
import { incidentMessage } from "./wire.ts";

const log = SILENT_LOG;
const signal = new AbortController().signal;

/** The service's parts with one real webhook. `answer` gives each delivery's status, and perhaps its headers. */
async function withWebhook(answer) {
  const requests = [];
  const { url } = await httpServer((_, body, response) => {
    const delivery = JSON.parse(body);
    const [status, headers] = [answer(delivery, body)].flat();
    requests.push({ ...delivery, status, atMs: performance.now() });
    response.writeHead(status, headers).end();
  });
  const store = new Store(":memory:", log);
  const outbox = new Outbox(store, log, senderOf({}));
  onTestFinished(() => outbox.close(0));
  const incidents = new Incidents(store, outbox, log);
  const webhook = { id: "hook", owners: [], kind: "webhook", url, proxy: "", secret: "" };
  const configure = () =>
    incidents.configure({ sinks: [webhook], owners: {}, hiddenValues: {}, dependencies: new Map() });
  configure();
  const park = (path, lastLines = []) => {
    const trouble = { path, kind: "parked", count: 1, owner: "", cause: "why", lastLines, signature: "" };
    incidents.apply({ source: "supervisor", troubles: [trouble], recoveries: [], all: null });
  };
  const taken = () => requests.filter(({ status }) => status === 200);
  return { requests, taken, webhook, outbox, incidents, configure, park };
}

test("a delivery that is too large goes out in a short form, under its id", async () => {
  const { requests, taken, outbox, park } = await withWebhook((_, body) => (body.length > 2000 ? 413 : 200));
  park("loud", Array(20).fill("x".repeat(400)));
  park("quiet", ["one line"]);
  await until("both are taken", () => outbox.status[0].waiting === 0);
  expect(taken()).toMatchObject([
    { id: requests[0].id, event: "opened", incident: { path: "loud", lastLines: [] } },
    { incident: { path: "quiet", lastLines: ["one line"] } },
  ]);
  expect(outbox.status[0].outcomes).toMatchObject({ shortened: 1, delivered: 1, refused: 0 });
});

test("a filter that keeps refusing a child's text gets the short form, but not at its first refusal", async () => {
  const { webhook, incidents, outbox, park } = await withWebhook((_, body) =>
    body.includes("DROP") ? 403 : 200,
  );
  await outbox.close(0);
  park("db", ["DROP TABLE failed"]);
  const notification = notificationOf(incidentMessage(incidents.open[0]));
  await expect(postWebhook(webhook, notification, 0, signal)).rejects.toThrow("status 403");
  expect(await postWebhook(webhook, notification, 5, signal)).toBe("shortened");
});

test("a refused delivery gives way to the next, and its loss is an incident", async () => {
  const { taken, incidents, outbox, park } = await withWebhook(({ incident }) =>
    incident.path === "bad" ? 400 : 200,
  );
  park("bad");
  await until("it is refused", () => incidents.warnings.length > 0);
  expect(incidents.warnings).toEqual([
    "incidents.sinks[0] takes no deliveries (1 waiting): it answered with status 400",
  ]);
  park("good");
  await until("the rest are taken", () => outbox.status[0].waiting === 0);
  expect(taken().map(({ text }) => text)).toEqual([
    "Incident opened for good: why",
    "Incident opened for system/restart-manager: incidents.sinks[0] was not told that an incident was opened for bad: it answered with status 400",
  ]);
  incidents.tick();
  expect(incidents.list().at(-1)).toMatchObject({ kind: "delivery_lost", resolved: { by: "recovery" } });
});

test("a webhook that refuses everything stays failing, and makes no deliveries of its own without end", async () => {
  const { requests, incidents, outbox, park } = await withWebhook(() => 400);
  for (const path of ["a", "b", "c"]) park(path);
  await until("the last one is tried again", () => outbox.status[0].outcomes.failed >= 2);
  incidents.tick();
  expect(new Set(requests.map(({ id }) => id)).size).toBe(4);
  expect(incidents.open.at(-1)).toMatchObject({ kind: "delivery_lost", count: 3 });
  expect(incidents.warnings).toHaveLength(1);
});

test("the wait that Retry-After asks for is kept, through a reload too", async () => {
  const answers = [[429, { "retry-after": "1" }]];
  const { requests, incidents, configure, park } = await withWebhook(() => answers.shift() ?? 200);
  park("a");
  await until("it is told to wait", () =>
    incidents.warnings.join().includes("429, and asked for a wait of 1 s"),
  );
  configure();
  await until("it is sent again", () => requests.length === 2);
  expect(requests[1].atMs - requests[0].atMs).toBeGreaterThan(990);
});

test.each([
  [Status.ALREADY_EXISTS, "KEY_REUSED", "delivered"],
  [Status.INVALID_ARGUMENT, "BAD_TASK", "refused"],
  [Status.RESOURCE_EXHAUSTED, "QUEUE_FULL", "failed"],
])("a pool's error %s %s means that a delivery has %s", async (code, reason, outcome) => {
  const pools = { submitTasks: () => Promise.reject(new RpcError(code, reason, "no")) };
  const send = senderOf({ peer: () => ({ client: () => pools }) });
  const sink = { id: "s", kind: "pool", pool: "fixers", task: "fix" };
  expect(await send(sink, { id: "1", body: "{}" }, 0, signal)).toMatchObject({ outcome });
});

test("a test and a delivery share a chat service's rate limit, and a failed test shows until one succeeds", async () => {
  const slack = await chatService("slack");
  const outbox = new Outbox(new Store(":memory:", log), log, senderOf({}));
  onTestFinished(() => outbox.close(0));
  outbox.configure([{ ...slack.target, id: "slack", owners: [] }]);
  const titled = (title) => ({
    id: title,
    body: JSON.stringify({ title, quote: [], notes: [], commands: [] }),
  });
  slack.answers.push([404, {}, "no_service"]);
  const problem = "it answered with status 404 (no_service)";
  expect(await outbox.test(() => titled("lost"))).toEqual([{ index: 0, type: "slack", problem }]);
  expect(outbox.status).toMatchObject([{ problem }]);
  outbox.add("slack", titled("alert"), 0);
  expect(await outbox.test(() => titled("test"))).toMatchObject([{ problem: undefined }]);
  await until("the alert is taken", () => outbox.status[0].waiting === 0);
  expect(slack.titles().sort()).toEqual(["alert", "test"]);
  expect([slack.rateLimited, outbox.status[0].problem]).toEqual([0, undefined]);
});
