import { expect, test } from "vitest";
import { editDatabase } from "../support/database.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

const RECEIVER = `
import { appendFileSync } from "node:fs";
import { connect } from "node:net";
const socket = connect(process.env.HEARTWOOD_SOCKET).on("error", () => {});
const write = (frame) => {
  const body = Buffer.from(JSON.stringify(frame));
  socket.write(Buffer.concat([Buffer.from(Uint32Array.of(body.length).buffer), body]));
};
write({ token: process.env.HEARTWOOD_TOKEN });
write({ type: "COMMAND", target: "system/gateway", payload: { command: "receive" } });
let unread = Buffer.alloc(0);
socket.on("data", (chunk) => {
  unread = Buffer.concat([unread, chunk]);
  while (unread.length >= 4 && unread.length >= 4 + unread.readUInt32LE()) {
    const { type, message_id, payload } = JSON.parse(unread.subarray(4, 4 + unread.readUInt32LE()));
    unread = unread.subarray(4 + unread.readUInt32LE());
    if (type !== "COMMAND") continue;
    appendFileSync("taken", [payload.command, ...Object.values(payload.args)].join(" ") + "\\n");
    const answer = payload.command === "typo" ? { type: "ERROR", payload: { reason: "UNKNOWN_COMMAND", message: "no" } } : { type: "RESPONSE", payload: null };
    if (payload.command !== "hold") write({ ...answer, correlation_id: message_id });
  }
});
setInterval(() => {}, 1000);
`;

async function start() {
  const children = { rx: { command: [process.execPath, "rx.mjs"] }, deaf: { command: "sleep 999" } };
  const project = await Project.start({ children }, { "rx.mjs": RECEIVER });
  const send = (...words) => project.ok("send", ...words, "--no-wait");
  const untilTaken = (count) => until("it has the commands", () => project.lines("taken").length >= count);
  const losses = async () =>
    (await project.events())
      .filter(({ message }) => /lost|cannot deliver/.test(message))
      .map(({ path, message }) => `${path} ${message}`);
  const killGateway = async () => project.untilReplaced(await project.kill("system/gateway"));
  return { project, children, send, untilTaken, losses, killGateway };
}

test("a confirmed command is delivered once and in order, across an upgrade, a kill, and down and up", async () => {
  const { project, send, untilTaken, losses, killGateway } = await start();
  await project.ok("stop", "rx");
  await send("rx", "go", "n=1");
  await project.ok("upgrade");
  await send("rx", "go", "n=2");
  await killGateway();
  await project.ok("down");
  await project.up();
  await untilTaken(2);
  await project.ok("send", "rx", "go", "n=3");
  await killGateway();
  await project.ok("restart", "rx");
  await project.ok("send", "rx", "go", "n=4");
  expect(project.lines("taken")).toEqual(["go 1", "go 2", "go 3", "go 4"]);
  expect(await losses()).toEqual([]);
});

test("an event records each that is not carried out, and a store that cannot be read", async () => {
  const { project, children, send, untilTaken, losses, killGateway } = await start();
  const untilLosses = (count) => until("the loss is recorded", async () => (await losses()).length >= count);
  await send("rx", "typo");
  await untilLosses(1);
  await send("rx", "hold");
  await untilTaken(2);
  await project.ok("restart", "rx");
  await untilLosses(2);
  await send("rx", "hold");
  await untilTaken(3);
  await send("deaf", "first");
  await send("deaf", "second", "password=unseen");
  await killGateway();
  await untilLosses(3);
  project.configure({ children: { rx: children.rx } });
  await project.ok("reload");
  await untilLosses(4);
  expect(await losses()).toEqual([
    'rx lost the command "typo" from system/admin: it has no such command',
    'rx may have lost the command "hold" from system/admin: it took delivery, and went away without answering',
    'rx may have lost the command "hold" from system/admin: it took delivery, and the gateway ended before it answered',
    'deaf lost 2 commands, the last of them "second" from system/admin: it was removed from the tree before delivery',
  ]);

  await project.ok("down");
  editDatabase(project.path(".heartwood/gateway.db"), "PRAGMA user_version = 99");
  await project.up();
  await until("it is reported", async () => (await losses()).at(-1).includes("gateway.db cannot be opened"));
  expect(await project.run("send", "rx", "go", "--no-wait")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("it cannot be stored"),
  });
  await project.ok("send", "rx", "go");
  expect(project.lines("taken")).toEqual(["typo", "hold", "hold", "go"]);
});
