// Every RPC of every service gets generated messages and damaged bytes, over gRPC and through the gateway.
import { setTimeout as sleep } from "node:timers/promises";
import { fromBinary, toJsonString } from "@bufbuild/protobuf";
import { Client, credentials, Metadata, status } from "@grpc/grpc-js";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { PoolService } from "../../gen/heartwood/pool/v1/pool_pb.ts";
import { signToken } from "../../lib/access/tokens.ts";
import { PROXIED } from "../../services/gateway/http/proxied.ts";
import { Project } from "../support/project.ts";
import { encodedOf } from "./messages.ts";
import { awkwardText, BUG, damaged, forAll, SEED, TIMEOUT_MS } from "./property.ts";

const CASES = 15;
const HANG_MS = 60_000;
/** A stream may stay open for good, so it is left after this long. Only the number of faults found depends on it. */
const STREAM_MS = 30;
const NEVER = ["INTERNAL", "UNKNOWN", "DATA_LOSS"];

// No generated text names a command or a URL, so all that a request can start or reach is in here.
const CONFIG = {
  login_env: "none",
  children: {
    app: { children: { idle: { command: ["sleep", "600"], stdin: "open", replicas: 1 } } },
    off: { command: ["sleep", "600"], enabled: false },
  },
  jobs: { chore: { command: ["true"] }, outside: { schedule: "0 3 * * *", grace: "1h" } },
  worker_pools: { work: {} },
};
const PATHS = [
  "app",
  "app/idle",
  "app/idle.1",
  "app/new",
  "constructor",
  "off",
  "pools/work",
  "jobs/chore",
  "jobs",
  "/",
  "app/",
];
const KEYS = ["children", "strategy", "restart", "replicas", "env", "ready", "depends_on", "max_restarts"];

const isBrief = (duration) => duration !== undefined && duration.seconds <= 0n && duration.nanos < 1e8;
const waitsBriefly = ({ wait }) => wait === undefined || isBrief(wait);

/** Which requests may be sent, for the RPCs that can end the instance, swamp it, run a generated command, or rightly wait for long. */
const ALLOWED = {
  Shutdown: () => false,
  RotateSecret: ({ secret }) => secret !== "" && secret.length < 16,
  ReportTroubles: ({ settings }) => !settings?.sinks.some(({ target }) => target.case === "command"),
  Upgrade: ({ installDir }) => /^[^/]/.test(installDir),
  SignalChild: ({ signal }) => !/^\s*(sig)?[a-z]+\d?\s*$|^\s*\d\d?\s*$/i.test(signal) || signal === "SIGCONT",
  ScaleChild: ({ replicas }) => replicas <= 3 || replicas > 10_000,
  GetTask: waitsBriefly,
  SubmitTasks: waitsBriefly,
  SendCommand: ({ noReply, timeout }) => noReply || (isBrief(timeout) && timeout.nanos !== 0),
};

function attempt(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

function isAllowed(method, bytes) {
  if (/command|exec|https?:|system/i.test(Buffer.from(bytes).toString("latin1"))) return false;
  const request = attempt(() => fromBinary(method.input, bytes));
  return request === undefined || (ALLOWED[method.name]?.(request) ?? true);
}

/** The call's status, or undefined for a stream that was still open. */
async function overGrpc(client, method, requests, token) {
  const metadata = new Metadata();
  metadata.set("authorization", `Bearer ${token}`);
  const path = `/${method.parent.typeName}/${method.name}`;
  const deadline = Date.now() + HANG_MS;
  const call = client.makeBidiStreamRequest(path, Buffer.from, Buffer.from, metadata, { deadline });
  const ended = new Promise((resolve) => call.on("error", () => {}).on("status", resolve));
  const opened = new Promise((resolve) => call.on("metadata", resolve));
  for (const request of method.methodKind === "bidi_streaming" ? requests : requests.slice(0, 1))
    call.write(request);
  call.resume().end();
  const left = method.methodKind === "unary" ? [] : [opened.then(() => sleep(STREAM_MS))];
  const end = await Promise.race([ended, ...left]);
  call.cancel();
  return (
    end && { code: status[end.code], message: end.details, reason: end.metadata.get("heartwood-reason")[0] }
  );
}

async function overConnect(project, method, body, token) {
  const response = await fetch(
    `http://${project.address("gateway", "http")}/${method.parent.typeName}/${method.name}`,
    {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body,
      signal: AbortSignal.timeout(HANG_MS),
    },
  );
  const answer = await response.json();
  return response.ok ? { code: "OK" } : { code: answer.code.toUpperCase(), message: answer.message };
}

function expectClear({ code, message }) {
  if (code === "OK") return;
  expect(NEVER, message).not.toContain(code);
  expect(message).toMatch(/\w+ \w+/);
  expect(message).not.toMatch(BUG);
}

test(`no request crashes a service, hangs, or fails without a reason (SEED=${SEED})`, {
  timeout: TIMEOUT_MS,
}, async () => {
  const project = await Project.start(CONFIG);
  const servicePids = async () =>
    Object.values(await project.children()).flatMap(({ path, pid }) =>
      path.startsWith("system/") ? `${path} ${pid}` : [],
    );
  const before = await servicePids();
  const { ids } = await project
    .client("pool-manager", PoolService)
    .submitTasks({ pool: "work", tasks: [{ name: "a" }, { name: "b" }] });
  const known = [
    [/path|target/, PATHS],
    [/pool/, ["work"]],
    [/^name$/, ["chore", "outside", "work"]],
    [/^ids?$/, ids],
    [/signal/, ["SIGCONT"]],
    [/definition/, KEYS],
    [/page_token/, [""]],
    [/./, ["a", "a.b", "1"]],
  ];
  const textFor = ({ name }) =>
    fc.oneof(
      { arbitrary: fc.constantFrom(...known.find(([names]) => names.test(name))[1]), weight: 2 },
      awkwardText,
    );
  const { run } = await project.child("app/idle.1");
  const child = signToken(project.read(".heartwood/secret").trim(), {
    scope: "child",
    path: "app/idle.1",
    run,
  });
  const tokens = fc.constantFrom(project.token, project.token, project.token, child);

  const fuzz = async (client, method) => {
    const valid = encodedOf(method.input, textFor);
    const bytes = fc.oneof({ arbitrary: valid, weight: 4 }, damaged(valid), fc.uint8Array());
    const requests = fc.array(
      bytes.filter((each) => isAllowed(method, each)),
      { minLength: 1, maxLength: 4 },
    );
    const check = async ([sent, token, viaGateway]) => {
      const json = attempt(() => toJsonString(method.input, fromBinary(method.input, sent[0])));
      if (viaGateway && method.methodKind === "unary")
        return expectClear(await overConnect(project, method, json ?? sent[0], token));
      const end = await overGrpc(client, method, sent, token);
      if (!end) return;
      expectClear(end);
      // Only a service gives a reason. A crash or a hang is reported by the transport, which gives none.
      if (end.code !== "OK") expect(end.reason, `${end.code}: ${end.message}`).toBeDefined();
    };
    await forAll(fc.tuple(requests, tokens, fc.boolean()), CASES, check, { shrink: false }).catch((error) =>
      expect.soft(error.message.replace(/(\d+,){40,}|^ +at .*\n/gm, "…"), method.name).toBe(""),
    );
  };
  await Promise.all(
    PROXIED.map(async ([name, service]) => {
      const client = new Client(project.address(name), credentials.createInsecure(), {
        "grpc.enable_http_proxy": 0,
      });
      onTestFinished(() => client.close());
      for (const method of service.methods) await fuzz(client, method);
    }),
  );

  const errors = PROXIED.flatMap(
    ([name]) => project.log(`system/${name}`).match(/.*("level":"error"|Error:).*/g) ?? [],
  );
  expect.soft(errors.slice(0, 5)).toEqual([]);
  expect(await servicePids()).toEqual(before);
  // What the requests left behind can still be shown.
  for (const command of ["status", "incidents", "sweep", "pools", "jobs"])
    expect((await project.run(command, "--json")).stderr, command).not.toMatch(BUG);
});
