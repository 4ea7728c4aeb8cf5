import { copyFileSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { Authority as TokenAuthority } from "../../lib/access/authority.ts";
import { bothEndsOf, readTls } from "../../lib/access/tls.ts";
import { loadConfig } from "../../lib/config/load.ts";
import { SERVICE_NAMES } from "../../lib/instance/endpoints.ts";
import { Peer } from "../../lib/rpc/client.ts";
import { HEALTH_SERVICE, SERVING } from "../../lib/rpc/health.ts";
import { serveRpc } from "../../lib/rpc/server.ts";
import { connect } from "../../sdk/connect.ts";
import { chooseEndpoints } from "../../services/supervisor/lifetime/ports.ts";
import { Authority, curlFlags, tlsFlags } from "../support/certificates.ts";
import { needProgram } from "../support/programs.ts";
import { Project } from "../support/project.ts";
import { until } from "../support/until.ts";

/** "serving", or why not. */
async function check(address, tls) {
  const peer = new Peer({ name: "it", address, tls });
  try {
    return (await peer.client(HEALTH_SERVICE).check({})).status === SERVING && "serving";
  } catch (error) {
    return error.message;
  } finally {
    peer.close();
  }
}

async function serve(files) {
  const options = {
    address: "127.0.0.1:0",
    authority: new TokenAuthority(""),
    tls: files && readTls(files, "server"),
  };
  const server = await serveRpc({ service: SupervisorService, access: {}, handlers: {} }, options);
  onTestFinished(() => server.close());
  return `127.0.0.1:${server.port}`;
}

const CURL = `curl -fsS --noproxy '*' --cacert "$HEARTWOOD_TLS_CA" --cert "$HEARTWOOD_TLS_CERT" --key "$HEARTWOOD_TLS_KEY"`;
const AGENT = `
import { connect, supervised } from "heartwood";
await (await supervised()).spend("usd", 0.5);
const id = await connect().tasks.submit("sums", "double", 21);
console.log("submitted", id, process.env.HEARTWOOD_TLS_KEY);
setInterval(() => {}, 1000);`;

test("under mutual TLS everything works, and no listener lets in a client without a certificate", async (context) => {
  const curl = needProgram(context, "curl");
  const authority = new Authority(context);
  const server = authority.issue(["127.0.0.1"], { usage: "serverAuth" });
  const client = authority.issue(["client"], { usage: "clientAuth" });
  const stranger = { ...new Authority(context).issue(), ca: authority.ca };
  const beating = { ready: "heartbeat", heartbeat: { timeout: "5m" } };
  const project = await Project.create(
    {
      api: { tls: { ...server, client_cert: client.cert, client_key: client.key } },
      children: {
        pinger: { command: `${CURL} "$HEARTWOOD_PING_URL" && exec sleep 1000`, ...beating },
        agent: { command: [process.execPath, "agent.mjs"], ...beating },
      },
      worker_pools: { sums: { module: "tasks.mjs", min_workers: 1, max_workers: 1 } },
      jobs: { backup: { schedule: "0 3 1 1 *" } },
    },
    { "agent.mjs": AGENT, "tasks.mjs": "export const double = (n) => n * 2;" },
  );
  project.tls = client;
  const origin = `https://127.0.0.1:${project.port}`;
  const get = (files, ...args) => project.spawnProgram(curl, ["-fsS", ...curlFlags(files), ...args]).done;
  expect(await project.up()).toBe(`Heartwood is starting at ${origin}\n`);
  expect(await project.children()).toMatchObject({
    pinger: { state: "running" },
    agent: { state: "running" },
  });

  // A child is given the client's key and never the server's, and Node.js warns it of nothing.
  const [, id] = await until("the agent has submitted", () => /^submitted (\S+)/.exec(project.log("agent")));
  expect(project.log("agent")).toBe(`submitted ${id} ${client.key}\n`);
  expect(JSON.parse(await project.ok("task", "wait", id))).toBe(42);
  expect((await project.supervisor.listSpend({})).spend).toMatchObject([{ path: "agent", spent: 0.5 }]);

  const remote = ["--address", `127.0.0.1:${project.port}`, "--token", project.token];
  expect(await project.ok("dashboard", "--no-open", ...remote, ...tlsFlags(client))).toContain(
    `${origin}/#token=`,
  );
  expect(await project.run("status", ...remote, "--tls-ca", client.ca)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("it asks for a client certificate"),
  });
  for (const where of [
    { stateDir: project.stateDir },
    { address: origin, token: project.token, tls: client },
  ]) {
    const library = connect(where);
    onTestFinished(() => library.close());
    const { jobs } = await library.supervisor.listJobs({});
    expect((await get(client, jobs[0].pingUrl)).stdout).toBe("OK\n");
  }
  expect((await get(client, "-H", "accept: text/html", origin)).stdout).toContain("<!doctype html>");
  const call = ["-H", `authorization: Bearer ${project.token}`, "--json", "{}"];
  expect((await get(client, ...call, `${origin}/heartwood.pool.v1.PoolService/ListPools`)).stdout).toContain(
    "sums",
  );

  for (const name of SERVICE_NAMES) {
    const metrics = `${project.address(name, "http")}/metrics`;
    expect((await get(client, `https://${metrics}`)).stdout).toContain(`service="${name}"`);
    expect((await get(client, `http://${metrics}`)).code).not.toBe(0);
    expect(await check(project.address(name), client)).toBe("serving");
    expect(await check(project.address(name))).toContain("it may need TLS");
    for (const files of [{ ca: client.ca }, stranger]) {
      expect((await get(files, `https://${metrics}`)).code).not.toBe(0);
      expect(await check(project.address(name), files)).toContain("certificate");
    }
  }

  expect((await get(client, `https://${project.address("supervisor", "http")}/metrics`)).stdout).toContain(
    "TYPE heartwood_spend_max",
  );

  // A renewal: a client that trusts only the new certificate gets in, and no child has noticed.
  const { pid } = await project.child("agent");
  const renewed = authority.issue();
  for (const part of ["cert", "key"]) copyFileSync(renewed[part], server[part]);
  await project.ok("upgrade");
  for (const name of SERVICE_NAMES)
    expect(await check(project.address(name), { ...client, ca: renewed.cert })).toBe("serving");
  expect((await project.child("agent")).pid).toBe(pid);
});

test("a failed handshake names its cause", async (context) => {
  const [authority, other] = [new Authority(context), new Authority(context)];
  const { ca, cert, key } = authority.issue();
  const oneWay = await serve({ cert, key });
  const mutual = await serve({ cert, key, ca });
  const misnamed = authority.issue(["elsewhere.example"]);
  const stranger = other.issue();

  expect(await check(oneWay, { ca })).toBe("serving");
  // With no CA at all, our own clients trust the server's certificate and no other.
  expect(await check(oneWay, bothEndsOf({ cert, key }).tls)).toBe("serving");
  expect(await check(oneWay, { ca: misnamed.cert })).toContain("not signed by");
  expect(await check(oneWay, { ca: other.ca })).toContain(
    `its certificate is not signed by the CA in ${other.ca}`,
  );
  expect(await check(oneWay, {})).toContain("not signed by a public authority, and no CA file was given");
  expect(await check(oneWay, { ca: `${ca}.gone` })).toContain(
    `the CA file ${ca}.gone cannot be read: it does not exist`,
  );
  expect(await check(oneWay, { ca, cert })).toContain("a certificate and its key must be given together");
  expect(await check(await serve({ ...misnamed, ca: undefined }), { ca })).toMatch(
    /127\.0\.0\.1 is not in the cert/,
  );
  expect(await check(await serve(), { ca })).toContain("it does not speak TLS");
  expect(await check(mutual, { ...stranger, ca })).toContain(
    `it may not trust the certificate ${stranger.cert}`,
  );

  const closed = createServer();
  await new Promise((resolve) => closed.listen(0, "127.0.0.1", resolve));
  const address = `127.0.0.1:${closed.address().port}`;
  await new Promise((resolve) => closed.close(resolve));
  expect(await check(address, { ca })).toBe(
    `it at ${address} cannot be reached: connect ECONNREFUSED ${address}`,
  );
});

test("a config whose TLS could not work is refused with the cause", async (context) => {
  const authority = new Authority(context);
  const good = authority.issue();
  const project = await Project.create();
  const problemOf = (api) => {
    project.configure({ api, children: {} });
    return () => loadConfig(project.path("heartwood.yaml"));
  };
  expect(problemOf({ bind: "0.0.0.0", tls: good })).not.toThrow();
  expect(problemOf({ bind: "0.0.0.0" })).toThrow("set `tls` beside it, or `insecure: true`");
  expect(problemOf({ insecure: true, tls: good })).toThrow("api.insecure cannot be set beside tls");
  for (const [tls, problem] of [
    [{ cert: good.cert }, "needs both cert and key"],
    [
      { ...good, cert: "none.pem" },
      `the certificate ${project.path("none.pem")} cannot be read: it does not exist`,
    ],
    [{ ...good, cert: good.key }, "holds no certificate in PEM form"],
    [{ ...good, key: good.cert }, "holds no private key in PEM form"],
    [{ ...good, ca: good.key }, `the CA file ${good.key} holds no certificate`],
    [{ ...good, key: authority.issue().key }, `does not belong to the certificate ${good.cert}`],
    [authority.issue(["127.0.0.1"], { days: -1 }), "expired on"],
    [authority.issue(["127.0.0.1"], { usage: "serverAuth" }), "its extended key usage lacks clientAuth"],
    [{ ...good, ca: undefined, mutual: true }, "mutual TLS needs a CA file"],
    [{ ...good, mutual: false, client_cert: good.cert, client_key: good.key }, "only under mutual TLS"],
  ])
    expect(problemOf({ tls })).toThrow(problem);

  const hostFor = async (names, host) => {
    const wish = { bind: "127.0.0.1", fixed: project.port, host, tls: authority.issue(names) };
    return (await chooseEndpoints(wish)).endpoints.host;
  };
  expect(await hostFor(["localhost"])).toBe("localhost");
  expect(await hostFor(["box.example"], "box.example")).toBe("box.example");
  await expect(hostFor(["box.example"])).rejects.toThrow(
    /is for DNS:box.example, not for 127.0.0.1.*api\.host/,
  );
});
