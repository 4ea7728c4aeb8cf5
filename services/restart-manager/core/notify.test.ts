import { describe, expect, test } from "vitest";
import { isChat } from "../../../lib/incidents/sink.ts";
import { planChat } from "./chat-alerts.ts";
import { chatMessageOf } from "./chat-wording.ts";
import { acknowledged } from "./incidents.ts";
import { hasEnded, muteOf } from "./mutes.ts";
import { planDeliveries } from "./notify.ts";
import { leadsOf } from "./outages.ts";

const [MINUTE, HOUR] = [60, 3600];
const FIVE = ["a", "b", "c", "d", "e"];
const NEED_DB = Object.fromEntries(FIVE.map((path) => [path, ["db"]]));
const sink = (kind, owners = [], id = kind) => ({ id, kind, owners });

/** Incidents and sinks on a fake clock, which counts seconds. */
class Rig {
  incidents = new Map();
  mutes = [];
  restarting = [];
  state = "ready";
  wallMs = 1e12;
  #progress = new Map();
  #sent = new Map();

  constructor(dependencies = {}, sinks = [sink("slack"), sink("webhook")], remindMs = 4 * HOUR * 1000) {
    Object.assign(this, { dependencies: new Map(Object.entries(dependencies)), sinks, remindMs });
  }

  open(paths, fields = {}) {
    for (const path of [paths].flat()) {
      const incident = {
        id: `#${this.incidents.size}`,
        path,
        kind: "parked",
        owner: "",
        cause: `${path} exited`,
      };
      this.#put({ ...incident, lastLines: [], openedAtMs: this.wallMs, resolved: null, ...fields });
    }
    return this;
  }

  change(paths, update) {
    for (const incident of [...this.incidents.values()])
      if (!incident.resolved && [paths].flat().includes(incident.path)) this.#put(update(incident));
    return this;
  }

  resolve(paths) {
    return this.change(paths, (each) => ({
      ...each,
      resolved: { atMs: this.wallMs, why: "it has stayed up" },
    }));
  }

  ack(paths) {
    return this.change(paths, (each) => acknowledged(each, "", this.wallMs));
  }

  mute(path, seconds) {
    this.mutes.push({ path, startMs: this.wallMs, endMs: this.wallMs + seconds * 1000 });
    return this.#plan();
  }

  wait(seconds) {
    for (let left = seconds; left > 0; ) {
      const step = left > 600 ? 60 : 1;
      [this.wallMs, left] = [this.wallMs + step * 1000, left - step];
      this.#plan();
    }
    return this;
  }

  /** What the sink has been sent since the last call. */
  take(id = "slack") {
    return this.#sent.get(id)?.splice(0) ?? [];
  }

  titles(id) {
    return this.take(id).map(({ title }) => title);
  }

  #put(incident) {
    this.incidents.delete(incident.id);
    this.incidents.set(incident.id, incident);
    this.#plan();
  }

  #plan() {
    const mutes = this.mutes.filter((mute) => !hasEnded(mute, this.wallMs));
    const all = [...this.incidents.values()];
    const muted = new Set(all.filter(({ path }) => muteOf(path, mutes)).map(({ id }) => id));
    const situation = { ...this, muted };
    const leads = leadsOf(
      all.filter(({ id, resolved }) => !resolved && !muted.has(id)),
      this.dependencies,
    );
    for (const each of this.sinks) {
      const before = this.#progress.get(each.id) ?? new Map();
      const { progress, send } = (isChat(each) ? planChat : planDeliveries)(
        each,
        before,
        situation,
        this.state,
      );
      const worded = send.map((item) =>
        isChat(each)
          ? chatMessageOf(item, { ...situation, instance: "", leads })
          : `${item.resolved ? "resolved" : "opened"} ${item.path}`,
      );
      this.#progress.set(each.id, progress);
      this.#sent.set(each.id, [...(this.#sent.get(each.id) ?? []), ...worded]);
    }
    return this;
  }
}

describe("one outage", () => {
  test("is one message that is led by its cause, and a webhook gets each incident at once", () => {
    const rig = new Rig({ ...NEED_DB, f: ["a"] }).open(FIVE).wait(3);
    rig.open("db", { owner: "team-db", lastLines: ["starting", "", "FATAL: no space"] });
    expect(rig.take("webhook")).toEqual([...FIVE, "db"].map((path) => `opened ${path}`));
    expect(rig.wait(4).take()).toEqual([]);
    expect(rig.wait(HOUR).take()).toEqual([
      {
        tone: "alert",
        title: "db is down, and 5 more are affected",
        quote: ["db exited", "| starting", "| FATAL: no space"],
        notes: ["Also affected: a, b, c, d, e", "Needed by: f", "Owner: team-db"],
        commands: ["heartwood why db", "heartwood ack db"],
      },
    ]);
    expect(rig.take("webhook")).toEqual([]);
  });

  test("waits for a cause that is still being restarted, but for no more than a minute", () => {
    const [rig, slow] = [new Rig(NEED_DB), new Rig(NEED_DB)];
    rig.restarting = slow.restarting = ["db"];
    rig.open(FIVE).wait(30).restarting = [];
    expect(rig.open("db").wait(5).titles()).toEqual(["db is down, and 5 more are affected"]);
    expect(slow.open("a").wait(59).titles()).toEqual([]);
    expect(slow.wait(1).titles()).toEqual(["a is down"]);
  });

  test("takes in the dependents that fail soon after its message, but not one that fails much later", () => {
    const rig = new Rig(NEED_DB).open("db").wait(5);
    expect(rig.take()).toMatchObject([{ title: "db is down", notes: ["Needed by: a, b, c, d, e"] }]);
    expect(
      rig
        .open("a")
        .wait(10 * MINUTE)
        .open("b")
        .wait(10 * MINUTE)
        .titles(),
    ).toEqual([]);
    expect(rig.open("c").wait(5).titles()).toEqual(["Update: db is down, and 3 more are affected"]);
  });

  test.each([
    ["another replica", "db.1", "parked", "db.2", "parked", "Update: db.1 is down, and 1 more is affected"],
    [
      "a dependent of a child that only flaps",
      "db",
      "flapping",
      "a",
      "parked",
      "Update: db keeps failing, and 1 more is affected",
    ],
    ["the same child, now parked", "db", "flapping", "db", "parked", "db is down"],
    ["a dependent of a child that has no owner", "db", "no_owner", "a", "parked", "a is down"],
    ["a dependent's breach of a limit", "db", "parked", "a", "limit_breached", "a went over a limit"],
  ])("never hides %s", (_, first, firstKind, second, secondKind, title) => {
    const rig = new Rig(NEED_DB).open(first, { kind: firstKind }).wait(10);
    expect(rig.take()).toHaveLength(1);
    expect(rig.open(second, { kind: secondKind }).wait(5).titles()).toEqual([title]);
  });

  test("ends in one message if all recover together", () => {
    const rig = new Rig(NEED_DB).open(["db", ...FIVE]).wait(MINUTE);
    rig.take();
    expect(
      rig
        .resolve("a")
        .wait(MINUTE)
        .resolve([...FIVE, "db"])
        .wait(5 * HOUR)
        .titles(),
    ).toEqual(["Resolved: db and 5 more"]);
  });

  test("says what is still open when its cause recovers, and alerts on what does not follow", () => {
    const rig = new Rig(NEED_DB)
      .open(["db", ...FIVE])
      .wait(MINUTE)
      .ack("db");
    rig.take();
    expect(rig.resolve("db").wait(5).titles()).toEqual(["Resolved: db, but 5 are still open"]);
    for (const path of FIVE.slice(0, 4)) rig.resolve(path).wait(20);
    expect(rig.titles()).toEqual([]);
    expect(rig.wait(2 * MINUTE).titles()).toEqual([
      "Resolved: a and 3 more, but 1 is still open",
      "Still open: e is down",
    ]);
  });
});

describe("the likely cause", () => {
  const leads = (dependencies, ...incidents) => {
    const open = incidents.map((text) => {
      const [path, kind = "parked", culprit] = text.split(" ");
      return { id: text, path, kind, culprit, openedAtMs: 0 };
    });
    const found = leadsOf(open, new Map(Object.entries(dependencies)));
    return Object.fromEntries([...found].map(([id, lead]) => [id, lead.id]));
  };

  test("is found through other children, supervisors and replicas", () => {
    expect(leads({ app: ["api"], api: ["store"] }, "app/web.2", "store/db.1", "other")).toEqual({
      "app/web.2": "store/db.1",
    });
  });

  test("of supervisors that gave up in turn is the one nearest to the child that failed", () => {
    expect(
      leads({ web: ["app/cache"] }, "/ escalated app/db", "app escalated app/db", "app parked app/db", "web"),
    ).toEqual({
      "/ escalated app/db": "app parked app/db",
      "app escalated app/db": "app parked app/db",
      web: "app parked app/db",
    });
  });

  test("does not join two causes that share a dependent, nor go round in a circle", () => {
    expect(leads({ web: ["db", "cache"] }, "db", "cache", "web")).toEqual({ web: "db" });
    expect(
      Object.keys(leads({ "app/web": ["app/db"] }, "app parked app/web", "app/db flapping")),
    ).toHaveLength(1);
  });

  test("is never an incident that opened long after", () => {
    const rig = new Rig(NEED_DB).open("a").wait(HOUR).open("db").wait(5);
    expect(rig.titles()).toEqual(["a is down", "db is down"]);
  });
});

describe("a burst", () => {
  test("of three or more unrelated incidents is a digest, beside the outage", () => {
    const many = Array.from({ length: 20 }, (_, index) => `x${index}`);
    const [outage, digest, ...rest] = new Rig(NEED_DB)
      .open(["db", "a", ...many], { lastLines: ["one", "two"] })
      .wait(5)
      .take();
    expect([outage.title, digest.title, rest]).toEqual([
      "db is down, and 1 more is affected",
      "20 incidents, in x0, x1, x2 and more",
      [],
    ]);
    expect(digest.quote.slice(0, 3)).toEqual(["x0 exited", "| two", "x1 exited"]);
    expect(digest.notes).toEqual(["Not shown: x8, x9, x10, x11, x12, x13, x14, x15 and 4 more"]);
    expect(new Rig().open(["x", "y"]).wait(5).titles()).toEqual(["x is down", "y is down"]);
  });

  test("that never pauses is sent once a minute", () => {
    const rig = new Rig();
    for (let index = 0; index < 61; index++) rig.open(`x${index}`).wait(2);
    expect(rig.titles()).toEqual([
      "30 incidents, in x0, x1, x2 and more",
      "30 incidents, in x30, x31, x32 and more",
    ]);
  });

  test("while the sink is down becomes a summary, which includes what came and went", () => {
    const rig = new Rig();
    rig.state = "busy";
    expect(
      rig
        .open(FIVE)
        .wait(MINUTE)
        .resolve("a")
        .wait(24 * HOUR)
        .take(),
    ).toEqual([]);
    rig.state = "ready";
    expect(rig.wait(1).take()).toMatchObject([
      { title: "Resolved: a", quote: ["a, after 1m: it has stayed up", "| a exited"] },
      { title: "4 incidents, in b, c, d and more" },
    ]);
  });

  test("is not held back at a shutdown", () => {
    const rig = new Rig();
    rig.state = "closing";
    expect(rig.open("/", { kind: "escalated" }).titles()).toEqual(["the root supervisor gave up"]);
  });
});

describe("reminders", () => {
  test("go to the chat sinks alone, one for an outage, until its lead is acknowledged", () => {
    const rig = new Rig(NEED_DB).open(["db", ...FIVE]).wait(5);
    rig.take();
    rig.take("webhook");
    expect(rig.wait(4 * HOUR - 1).titles()).toEqual([]);
    expect(rig.wait(4 * HOUR + 5 * MINUTE).titles()).toEqual(
      Array(2).fill("Still open: db is down, and 5 more are affected"),
    );
    expect(
      rig
        .ack("db")
        .wait(24 * HOUR)
        .titles(),
    ).toEqual([]);
    expect(rig.take("webhook")).toEqual([]);
  });

  test("can be turned off", () => {
    expect(
      new Rig({}, [sink("slack")], null)
        .open("a")
        .wait(48 * HOUR)
        .titles(),
    ).toEqual(["a is down"]);
  });

  test("end with an acknowledgement, which holds back neither a new cause nor the next incident", () => {
    const rig = new Rig().open("a").wait(5).ack("a");
    rig.take();
    expect(
      rig
        .change("a", (each) => ({ ...each, causes: { told: 2 } }))
        .wait(5 * HOUR)
        .titles(),
    ).toEqual(["Update: a is down"]);
    expect(
      rig
        .resolve("a")
        .wait(5)
        .open("a")
        .wait(5 * HOUR)
        .titles(),
    ).toEqual(["Resolved: a", "a is down", "Still open: a is down"]);
  });
});

describe("a mute", () => {
  test("holds back its subtree, and at its end what is still open is sent", () => {
    const rig = new Rig()
      .mute("app", HOUR)
      .open(["app/gone", "app/stays", "apple"])
      .wait(MINUTE)
      .resolve("app/gone");
    expect([rig.wait(HOUR - MINUTE - 1).titles(), rig.take("webhook")]).toEqual([
      ["apple is down"],
      ["opened apple"],
    ]);
    expect([rig.wait(6).titles(), rig.take("webhook")]).toEqual([
      ["app/stays is down"],
      ["opened app/stays"],
    ]);
  });

  test("of what was sent before repeats nothing to a webhook, and loses no resolution", () => {
    const rig = new Rig().open(["gone", "stays", "seen"]).wait(5).ack("seen");
    rig.take();
    rig.take("webhook");
    rig
      .mute("/", 6 * HOUR)
      .resolve("gone")
      .wait(6 * HOUR - 1);
    expect([rig.take(), rig.take("webhook")]).toEqual([[], []]);
    expect([rig.wait(6).titles(), rig.take("webhook")]).toEqual([
      ["Resolved: gone", "Still open: stays is down"],
      ["resolved gone"],
    ]);
  });

  test("of a cause does not hide the dependents that fail under it", () => {
    expect(new Rig(NEED_DB).mute("db", HOUR).open(["db", "a"]).wait(5).take()).toMatchObject([
      { title: "a is down", notes: [] },
    ]);
  });

  test("ends when the clock is set back", () => {
    const mute = { path: "/", startMs: 1e12, endMs: 1e12 + 1000 };
    expect([-1e9, -1000, 999, 1000].map((ms) => hasEnded(mute, 1e12 + ms))).toEqual([
      true,
      false,
      false,
      true,
    ]);
  });
});

describe("owners", () => {
  const teams = [sink("slack", ["web"], "web"), sink("webhook", ["data"], "data")];

  test("route each incident, and a message names a cause that is another owner's", () => {
    const rig = new Rig(NEED_DB, [...teams, sink("command")])
      .open("db", { owner: "data" })
      .open("a", { owner: "web" })
      .open("x");
    expect(rig.wait(5).take("web")).toMatchObject([
      { title: "a is down", notes: ["Likely cause: db is down (owner: data)", "Owner: web"] },
    ]);
    expect(rig.take("data")).toEqual(["opened db"]);
    expect(rig.take("command")).toEqual(["opened db", "opened a", "opened x"]);
  });

  test("that change send the incident to the new sink, and its resolution to both", () => {
    const rig = new Rig({}, teams).open("a", { owner: "web" }).wait(5);
    rig
      .change("a", (each) => ({ ...each, owner: "data" }))
      .resolve("a")
      .wait(5);
    expect([rig.titles("web"), rig.take("data")]).toEqual([
      ["a is down", "Resolved: a"],
      ["opened a", "resolved a"],
    ]);
  });

  test("on every sink do not keep Heartwood's own failures from them", () => {
    const failing = (sinks) =>
      new Rig({}, sinks).open("system/supervisor", { kind: "disk_full" }).open("x").take("data");
    expect(failing(teams)).toEqual(["opened system/supervisor"]);
    expect(failing([...teams, sink("ntfy")])).toEqual([]);
  });
});
