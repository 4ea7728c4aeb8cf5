import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { RpcError } from "../../lib/rpc/errors.ts";
import { COUNTER, sleeper, untilFile, userPids } from "../support/children.ts";
import { needRoot } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const numbers = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => String(from + index));
const heapMegabytes = (pid) =>
  Number(/RssAnon:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;

test("lines that are printed fast with a small rotation size are each in exactly one file, whole", async () => {
  const project = await Project.start({
    children: {
      fast: { command: "seq 100000", ready: "exit", logs: { max_size: "16KB", max_files: 1000 } },
      pruned: { command: "seq 10000", ready: "exit", logs: { max_size: "1KB", max_files: 3 } },
    },
  });
  const filesOf = (name) =>
    readdirSync(project.path(".heartwood/logs"))
      .filter((file) => file.startsWith(name))
      .sort()
      .map((file) => `.heartwood/logs/${file}`);
  const lines = filesOf("fast").flatMap((file) => {
    expect(project.read(file)).toMatch(/^(\d{4}-\d\d-\d\dT[\d:.]{12}Z \d+\n)+$/);
    // A line that has begun is finished in its file.
    expect(statSync(project.path(file)).size).toBeLessThan(16 * 1024 + 10);
    return project.lines(file).map((line) => line.slice(25));
  });
  expect(filesOf("fast").length).toBeGreaterThan(100);
  expect(lines).toEqual(numbers(1, 100_000));
  expect(filesOf("pruned")).toHaveLength(3);
  expect(await project.ok("logs", "fast", "--raw")).toBe(`${lines.join("\n")}\n`);
  expect(await project.ok("logs", "fast", "--raw", "-n", "2000")).toBe(`${lines.slice(-2000).join("\n")}\n`);

  // Those of a removed child are bounded, whatever a present child's add up to. This one takes no room on the disk.
  const [kept, huge] = [filesOf("fast"), project.path(".heartwood/logs/gone.log")];
  for (const file of [project.path(kept[0]), huge]) {
    writeFileSync(file, "2026-01-01T00:00:00.000Z 1\n");
    truncateSync(file, 300 * 1024 ** 2);
  }
  await project.supervisor.reload({});
  await until("the removed child's log is deleted", () => filesOf("gone").length === 0);
  expect(filesOf("fast")).toEqual(kept);
});

test("logs shows output merged by time, raw as opaque bytes, and harmless otherwise", async () => {
  const project = await Project.start({
    children: {
      one: { command: String.raw`printf 'first\n\377\000bytes\r\n'; echo to stderr >&2`, ready: "exit" },
      two: { command: String.raw`printf '\033]0;title\007\033[31mred\033[0m\nno newline'`, ready: "exit" },
    },
  });
  const raw = project.spawnProgram("sh", [
    "-c",
    `node ${project.path("node_modules/heartwood/dist/cli.js")} logs one --raw > raw`,
  ]);
  await raw.done;
  expect(readFileSync(project.path("raw"))).toEqual(
    Buffer.from("first\n\xff\0bytes\r\nto stderr\n", "latin1"),
  );
  expect((await project.ok("logs")).replace(/^[\d:. -]+ /gm, "")).toBe(
    [
      "one | first",
      "one | \ufffd\\x00bytes",
      "one | to stderr",
      "two | \\x1b]0;title\\x07red",
      "two | no newline",
      "",
    ].join("\n"),
  );
  expect(await project.ok("logs", "--raw", "-n", "1")).toBe("to stderr\nno newline\n");
  expect(await project.ok("logs", "--since", "2999-01-01")).toBe("");
  expect((await project.json("logs", "two", "--since", "1h")).lines).toMatchObject([
    { path: "two" },
    { data: btoa("no newline") },
  ]);
  expect(await project.ok("why", "two")).toContain("| \\x1b]0;title\\x07\\x1b[31mred");
});

test("logs -f and events -f go on through rotation and a new supervisor, and end with the shutdown", async () => {
  const project = await Project.start({
    children: { counter: { command: COUNTER, logs: { max_size: "1KB", max_files: 1000 } }, other: sleeper() },
  });
  const logs = project.spawn("logs", "counter", "-f", "--raw", "-n", "100000");
  const events = project.spawn("events", "-f", "--json");
  const [frozen, killed] = [project.spawn("events", "-f"), project.spawn("events", "-f")];
  const count = () => logs.stdout.split("\n").length;
  await until("all are following", () => count() > 50 && events.stdout && frozen.stdout && killed.stdout);

  await project.ok("upgrade");
  await project.untilReplaced(await project.kill("other"));
  const seen = count();
  await until(
    "both have gone on",
    () => count() > seen + 20 && events.stdout.includes("restarted because it was killed"),
  );

  frozen.child.kill("SIGSTOP");
  killed.child.kill("SIGKILL");
  await project.ok("down");
  expect([(await logs.done).code, (await events.done).code]).toEqual([0, 0]);
  expect(logs.stdout).toBe(`${numbers(1, count() - 1).join("\n")}\n`);
  const revisions = events.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).events[0].revision);
  expect(revisions).toEqual(numbers(1, revisions.length));
  frozen.child.kill("SIGKILL");

  await project.up();
  const firstUnfollowed = (await project.json("events")).events[revisions.length];
  expect(firstUnfollowed.message).toBe("started because `up` was run");
});

test("floods, with or without newlines and with a reader that has stopped, leave memory flat and the API answering", async () => {
  const logs = { max_size: "1MB", max_files: 2 };
  const project = await Project.start({
    children: {
      yes: { command: `${untilFile("go")}; exec yes`, logs },
      zeros: {
        command: `${untilFile("go")}; head -c 1G /dev/zero; touch done; exec sleep 1000`,
        logs,
        enabled: false,
      },
    },
  });
  const { pid } = await project.child("system/supervisor");
  const before = heapMegabytes(pid);
  let opened = false;
  const reader = project.supervisor
    .readLogs({ follow: true }, { onOpen: () => (opened = true) })
    [Symbol.asyncIterator]();
  const first = reader.next();
  await until("the reader is following", () => opened);
  await project.ok("start", "zeros");
  project.write("go", "");
  await first;

  let most = 0;
  const sample = async () => {
    expect(
      (await project.supervisor.listChildren({ path: "yes" }, { deadlineMs: 30_000 })).children,
    ).toHaveLength(1);
    most = Math.max(most, heapMegabytes(pid));
  };
  await until(
    "yes has filled many files",
    async () =>
      (await sample()) ??
      readdirSync(project.path(".heartwood/logs")).some((file) => /^yes\+0*[1-9]\d\d/.test(file)),
  );
  await project.ok("stop", "yes");
  await until(
    "a gigabyte has been printed",
    async () => (await sample()) ?? statSync(project.path("done"), { throwIfNoEntry: false }),
    100_000,
  );
  expect(most - before).toBeLessThan(100);
  expect((await project.child("system/supervisor")).pid).toBe(pid);
  expect(
    readdirSync(project.path(".heartwood/logs")).filter((file) => file.startsWith("zeros")),
  ).toHaveLength(2);
  await reader.return();
});

test("a watcher resumes from a revision, and is told when it cannot", async () => {
  const project = await Project.start({ children: { child: sleeper() } });
  const read = async (afterRevision) => {
    const events = [];
    for await (const batch of project.supervisor.watchEvents({ afterRevision, noFollow: true }))
      events.push(...batch.events);
    return events;
  };
  const { revision } = (await project.events()).at(-1);
  await project.ok("stop", "child");
  expect(await read(revision)).toMatchObject([
    { revision: revision + 1n, message: expect.stringContaining("is being stopped") },
    { revision: revision + 2n },
  ]);
  await expect(read(revision + 1000n)).rejects.toMatchObject({
    constructor: RpcError,
    reason: "REVISION_GONE",
  });
});

test("on a full disk children still restart, status names the cause, and it recovers unaided", async (context) => {
  needRoot(context);
  const project = await Project.create({
    restart: { max_backoff: 0 },
    children: { counter: { command: COUNTER }, victim: sleeper() },
  });
  mkdirSync(project.stateDir);
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=8m", "tmpfs", project.stateDir]);
  project.beforeRemoval = () => execFileSync("umount", ["--lazy", project.stateDir]);
  await project.up();
  await project.ok("add", "kept", "--", "sleep", "1000");
  const filler = project.path(".heartwood/filler");
  expect(() => writeFileSync(filler, Buffer.alloc(9 * 1024 ** 2))).toThrow(/ENOSPC/);

  for (let crash = 0; crash < 3; crash++) await project.untilReplaced(await project.kill("victim"));
  await until("status names the cause", async () =>
    /output of counter is being dropped: the disk is full/.test(await project.ok("status")),
  );
  expect(await project.ok("status")).toMatch(/state cannot be stored: .*disk is full/);
  await project.ok("add", "late", "--", "sleep", "1000");
  expect(await project.ok("why", "victim")).toContain("killed by SIGKILL");
  expect(await project.metrics("supervisor")).toMatch(/^heartwood_log_dropped_bytes_total [1-9]/m);
  await project.untilReplaced(await project.kill("system/restart-manager"));

  rmSync(filler);
  await until("the warnings are gone", async () => (await project.json("status")).warnings.length === 0);
  await until("the log has gone on", () =>
    /bytes of output were dropped here.*\n(\d+\n){2}/.test(project.log("counter")),
  );
  const before = userPids(await project.children());
  await project.untilReplaced(await project.kill("system/supervisor"));
  expect(userPids(await project.children())).toEqual(before);
  expect(Object.keys(before)).toEqual(["counter", "victim", "kept", "late"]);
  expect(
    (await project.events()).filter(
      ({ path, message }) => path === "victim" && message.startsWith("restarted"),
    ),
  ).toHaveLength(3);
});
