import { existsSync, mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { CHAT_SERVICES, chatService } from "../../test/support/chat.ts";
import { removeFolder } from "../../test/support/folders.ts";
import { until } from "../../test/support/until.ts";
import { resolveConfig } from "../config/resolve.ts";
import { loadOperatingSystem } from "../os/load.ts";
import { GroupRunner } from "../os/run-command.ts";
import { runCommandSink } from "./command.ts";
import { DirectAlert } from "./direct.ts";

function folderForTest() {
  const folder = mkdtempSync(join(tmpdir(), "heartwood-test-"));
  onTestFinished(() => removeFolder(folder));
  const read = (name) => (existsSync(join(folder, name)) ? readFileSync(join(folder, name), "utf8") : "");
  return { folder, read };
}

const node = (script) => [process.execPath, "-e", script];
const SAVE_STDIN = node('fs.appendFileSync("got", fs.readFileSync(0))');
const mask = (text) => text.replaceAll("hunter2", "${KEY}");

function run(command, { cwd = tmpdir(), timeoutMs = 60_000, signal = new AbortController().signal } = {}) {
  const sink = { kind: "command", command, cwd, env: process.env, timeoutMs };
  return runCommandSink(sink, { id: "1", body: '{"a":"é"}' }, { run: new GroupRunner().run, mask }, signal);
}

test("a command gets the JSON on stdin, in its folder", async () => {
  const { folder, read } = folderForTest();
  expect(await run(SAVE_STDIN, { cwd: folder })).toEqual({ outcome: "delivered" });
  expect(read("got")).toBe('{"a":"é"}\n');
});

test.each([
  [
    node('console.error("bad key hunter2"); process.exitCode = 3'),
    "failed",
    "its command exited with code 3: bad key ${KEY}",
  ],
  ["exit 65", "refused", "its command exited with code 65"],
  [["./hunter2"], "failed", "its command could not be started: its program does not exist"],
])("%j has %s", async (command, outcome, problem) => {
  expect(await run(command)).toEqual({ outcome, problem, retryAfterMs: 0 });
});

test("a command that does not end is killed at its timeout", async () => {
  expect(await run(node("setInterval(() => {}, 1000)"), { timeoutMs: 100 })).toMatchObject({
    outcome: "failed",
    problem: "its command did not end in 100ms, and was killed",
  });
});

test.each(["ends", "is killed"])(
  "a daemon that a command started is gone when the command %s",
  async (how) => {
    const { folder, read } = folderForTest();
    const script = `
    const daemon = child_process.spawn(process.execPath, ["-e", "setTimeout(() => {}, 120000)"], { detached: true, stdio: "inherit" });
    fs.writeFileSync("pid", daemon.pid + "\\n");
    ${how === "ends" ? "daemon.unref();" : ""}`;
    const stop = new AbortController();
    const attempt = run(node(script), { cwd: folder, signal: stop.signal });
    const pid = await until(
      "the daemon has started",
      () => read("pid").endsWith("\n") && Number(read("pid")),
    );
    if (how === "is killed") stop.abort();
    expect((await attempt).outcome).toBe(how === "ends" ? "delivered" : "failed");
    const os = await loadOperatingSystem();
    await until("the daemon is gone", () => !os.isRunning(pid));
  },
);

test("a direct alert reaches the chat and command sinks, and then its resolution does", async () => {
  const { folder, read } = folderForTest();
  const [other, ...mocks] = await Promise.all(["slack", ...CHAT_SERVICES].map(chatService));
  const sinks = [
    ...mocks.map(({ sink }) => sink),
    { command: SAVE_STDIN },
    { ...other.sink, owners: "team-web" },
  ];
  const { config } = resolveConfig({ incidents: { sinks } }, folder);
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const alert = new DirectAlert("system/supervisor", () => config, new GroupRunner().run, stop.signal);
  alert.open("it cannot start");
  alert.resolve("it is back");
  await until(
    "all have both",
    () => mocks.every(({ messages }) => messages.length === 2) && read("got").includes('"resolved"'),
  );
  for (const mock of mocks) {
    expect(mock.titles()).toEqual([
      expect.stringMatching(/^system\/supervisor is down \(heartwood-test-.* on /),
      expect.stringMatching(/^Resolved: system\/supervisor/),
    ]);
    expect(mock).toMatchObject({ faults: [], rateLimited: 0 });
  }
  expect(read("got").match(/"event":"\w+"/g)).toEqual(['"event":"opened"', '"event":"resolved"']);
  expect(other.messages).toEqual([]);
});
