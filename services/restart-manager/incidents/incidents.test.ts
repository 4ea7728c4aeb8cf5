import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { IncidentKind, ReportTroublesRequestSchema } from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { SILENT_LOG } from "../../../lib/service/log.ts";
import { connectBriefly, migrate } from "../../../lib/storage/database.ts";
import { removeFolder } from "../../../test/support/folders.ts";
import { until } from "../../../test/support/until.ts";
import { MIGRATIONS, Store } from "../store.ts";
import { incidentHandlers } from "./handlers.ts";
import { Incidents } from "./incidents.ts";
import { onCallHandlers } from "./on-call-handlers.ts";
import { MAX_WAITING, Outbox } from "./outbox.ts";

const log = SILENT_LOG;
const hook = (id) => ({ id, owners: [], kind: "webhook", url: "", secret: "" });
const settings = (sinks, hiddenValues = {}) => ({
  sinks,
  owners: {},
  hiddenValues,
  dependencies: new Map(),
  remindMs: null,
  instance: "",
});
const parked = (path, rest) => ({
  path,
  kind: "parked",
  count: 1,
  owner: "",
  cause: "why",
  lastLines: [],
  signature: "",
  ...rest,
});
const report = (...troubles) => ({ source: "supervisor", troubles, recoveries: [], all: null });
const hang = (signal) => once(signal, "abort");

/** The service's parts. The sink "stuck" never answers, and any other takes all that it is sent. */
function open(file = ":memory:") {
  const sent = [];
  const store = new Store(file, log);
  const outbox = new Outbox(store, log, async ({ id }, { body }, _, signal) => {
    if (id === "stuck") await hang(signal);
    else sent.push(JSON.parse(body).incident.path);
    return { outcome: "delivered" };
  });
  onTestFinished(() => outbox.close(0));
  return { sent, store, outbox, incidents: new Incidents(store, outbox, log) };
}

test("a sink that hangs holds up no other, and its queue is bounded and stored", async () => {
  const folder = mkdtempSync(join(tmpdir(), "heartwood-test-"));
  onTestFinished(() => removeFolder(folder));
  mkdirSync(join(folder, "first"));
  const first = open(join(folder, "first/db"));
  first.incidents.configure(settings([hook("stuck"), hook("fine")]));
  first.incidents.apply(report(parked("a"), parked("b")));
  await until("the other sink has both", () => first.sent.length === 2);
  expect(first.sent).toEqual(["a", "b"]);

  for (let id = 1; id < MAX_WAITING; id++) first.outbox.add("stuck", { id: String(id), body: "{}" }, id);
  expect(first.outbox.status[0]).toMatchObject({ waiting: MAX_WAITING, outcomes: { dropped: 1 } });
  await first.outbox.close(0);
  first.store.close();

  // The driver for Node.js 20 keeps a closed file locked until a garbage collection, so open a copy.
  cpSync(join(folder, "first"), join(folder, "second"), { recursive: true });
  const second = open(join(folder, "second/db"));
  second.incidents.configure(settings([hook("stuck"), hook("fine")]));
  expect(second.outbox.status.map(({ waiting }) => waiting)).toEqual([MAX_WAITING, 0]);
  expect(second.incidents.list()).toEqual(first.incidents.list());
});

test("the database stops growing once it holds as many resolved incidents as are kept", async () => {
  const { store, incidents, sent } = open();
  incidents.configure(settings([hook("fine")]));
  const pages = [];
  for (let round = 0; round < 6; round++) {
    const troubles = Array.from({ length: 500 }, (_, index) => parked(`child-${round}-${index}`));
    incidents.apply(report(...troubles));
    await until("the sink has been told", () => sent.length === round * 1000 + 500);
    incidents.apply({ ...report(), recoveries: troubles.map((trouble) => ({ ...trouble, why: "it runs" })) });
    await until("the sink has been told again", () => sent.length === round * 1000 + 1000);
    pages.push(store.database.prepare("PRAGMA page_count").get().page_count);
  }
  expect(pages[1]).toBeGreaterThan(pages[0] * 1.2);
  expect(pages[5]).toBeLessThan(pages[2] * 1.05);
});

test("an incident that cannot be stored is still listed and delivered, with a warning", async () => {
  const { incidents, store, sent } = open();
  incidents.configure(settings([hook("fine")]));
  store.close();
  incidents.apply(report(parked("a")));
  await until("it is delivered", () => sent.length === 1);
  expect(incidents.open).toMatchObject([{ path: "a" }]);
  expect(incidents.warnings).toEqual([expect.stringContaining("cannot be stored")]);
});

test("a secret stays masked when its trouble is told again after the secret was replaced", () => {
  const { incidents } = open();
  incidents.configure(settings([], { "old-secret": "KEY" }));
  incidents.apply(report(parked("a", { lastLines: ["bad key old-secret"] })));
  incidents.configure(settings([], { "new-secret": "KEY" }));
  incidents.apply(report(parked("a", { lastLines: ["bad key old-secret"], count: 2 })));
  expect(incidents.open).toMatchObject([{ count: 2, lastLines: ["bad key ${KEY}"] }]);
});

test("what arrives late on a source's older stream is dropped", async () => {
  const { incidents } = open();
  const { reportTroubles } = incidentHandlers(incidents);
  const stream = (...paths) =>
    reportTroubles(
      paths.map((path) =>
        create(ReportTroublesRequestSchema, {
          source: "supervisor",
          settings: {},
          troubles: [{ path, kind: IncidentKind.PARKED }],
          complete: true,
        }),
      ),
      { signal: new AbortController().signal },
    );
  const older = stream("gone", "late");
  await older.next();
  await stream("current").next();
  expect(await older.next()).toMatchObject({ done: true });
  expect(incidents.open.map(({ path }) => path)).toEqual(["current"]);
});

function folderForTest() {
  const folder = mkdtempSync(join(tmpdir(), "heartwood-test-"));
  onTestFinished(() => removeFolder(folder));
  mkdirSync(join(folder, "first"));
  return folder;
}

test("a database of format 1 keeps all that it held, and no sink is sent an incident twice", async () => {
  const file = join(folderForTest(), "db");
  const old = connectBriefly(file);
  migrate(old, MIGRATIONS.slice(0, 1));
  const put = (table, key, value) =>
    old.prepare(`INSERT INTO ${table} (key, value) VALUES (?, ?)`).run(key, JSON.stringify(value));
  const incident = (path, rest) => {
    const times = { openedAtMs: Date.now(), updatedAtMs: Date.now() };
    put("incidents", path, {
      ...parked(path),
      id: path,
      source: "supervisor",
      resolved: null,
      ...times,
      ...rest,
    });
  };
  incident("open");
  incident("twice", { causes: { told: 2, signatures: [], toldAtMs: [] } });
  incident("over", { resolved: { atMs: Date.now(), why: "it runs" } });
  put("sinks", "known", true);
  put("histories", "open", { restarts: [] });
  put("outbox", "known 1", {
    id: "1",
    sink: "known",
    queuedAtMs: 0,
    body: '{"incident": {"path": "waiting"}}',
  });
  old.close();

  const { incidents, outbox, store, sent } = open(file);
  expect(store.database.hasLost).toBe(false);
  expect(store.table("histories").rows.get("open")).toEqual({ restarts: [] });
  expect(
    incidents
      .list()
      .map(({ path }) => path)
      .sort(),
  ).toEqual(["open", "over", "twice"]);
  const sends = async (expected) => {
    await until("the outbox is empty", () => outbox.status.every(({ waiting }) => waiting === 0));
    expect(sent.splice(0)).toEqual(expected);
  };
  incidents.configure(settings([hook("known")]));
  await sends(["waiting"]);
  incidents.apply({ ...report(), recoveries: [{ path: "open", kind: "parked", why: "it runs" }] });
  await sends(["open"]);
  incidents.configure(settings([hook("known"), hook("new")]));
  await sends(["twice"]);
});

test("an acknowledgement, a mute and what it holds back survive a restart", async () => {
  const folder = folderForTest();
  const first = open(join(folder, "first/db"));
  const calls = onCallHandlers(first.incidents, first.outbox);
  first.incidents.configure(settings([hook("fine")]));
  calls.createMute({ path: "/app/", duration: { seconds: 3600n, nanos: 0 }, note: "upgrade" });
  first.incidents.apply(report(parked("app/db")));
  calls.acknowledgeIncidents({ path: "app", id: "", note: "on it" });
  expect(first.outbox.status[0].waiting).toBe(0);
  first.store.close();

  cpSync(join(folder, "first"), join(folder, "second"), { recursive: true });
  const { incidents, outbox, sent } = open(join(folder, "second/db"));
  incidents.configure(settings([hook("fine")]));
  expect(incidents.mutes).toMatchObject([{ path: "app", note: "upgrade" }]);
  expect(incidents.open).toMatchObject([{ acknowledged: { note: "on it" } }]);
  expect(outbox.status[0].waiting).toBe(0);
  onCallHandlers(incidents, outbox).deleteMute({ path: "app" });
  await until("it is sent", () => sent.includes("app/db"));
});

test.each([
  ["createMute", { path: "", seconds: 60n }, "path must be a child's path"],
  ["createMute", { path: "a", seconds: 0n }, "a mute must last from 1s to 30d"],
  ["createMute", { path: "a", seconds: 31n * 86_400n }, "a mute must last from 1s to 30d"],
  ["deleteMute", { path: "app/db" }, "app/db has no mute of its own; there is one of app"],
  ["deleteMute", { path: "a" }, "a is not muted"],
  ["acknowledgeIncidents", { path: "a" }, "a has no open incident"],
  ["acknowledgeIncidents", { path: "a", note: "x".repeat(501) }, "at most 500 characters"],
])("%s refuses what makes no sense (%#)", (method, { seconds, ...request }, message) => {
  const { incidents, outbox } = open();
  incidents.mute({ path: "app", startMs: Date.now(), endMs: Date.now() + 3_600_000, note: "" });
  const call = onCallHandlers(incidents, outbox)[method];
  expect(() => call({ id: "", note: "", duration: { seconds, nanos: 0 }, ...request })).toThrow(message);
});

test("a sink's URL is masked when a child prints it, and an incident that no sink takes is warned of", () => {
  const { incidents } = open();
  incidents.configure(settings([{ ...hook("fine"), url: "http://127.0.0.1/secret", owners: ["team"] }]));
  incidents.apply(report(parked("a", { lastLines: ["POST http://127.0.0.1/secret"] })));
  expect(incidents.open).toMatchObject([{ lastLines: ["POST ${SINK_SECRET}"] }]);
  expect(incidents.warnings).toEqual(["no sink's `owners` covers the open incidents of a"]);
});
