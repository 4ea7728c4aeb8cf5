// Installs the package as its users do: outside the checkout, not as root, and with no development dependency.
import { execFileSync } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
} from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { cannotRun, needProgram } from "../support/programs.ts";
import { Project, ROOT } from "../support/project.ts";
import { startRedis } from "../support/redis.ts";
import { until } from "../support/until.ts";

const NEWEST_NODE = process.env.NEWEST_NODE ?? join(ROOT, ".ci/tools/node/bin/node");
const NOBODY = 65534;

const FILES = {
  "tasks.mjs": "export const double = (n) => 2 * n;",
  "watched/version": "1",
  "ecosystem.config.js": "export default { apps: [{ name: 'old', script: 'main.mjs' }] };",
  "tsconfig.json": JSON.stringify({
    compilerOptions: { strict: true, module: "nodenext", target: "es2022", types: ["node"] },
    files: ["main.mts"],
  }),
  "main.mts": `
    import { connect, RpcError, Status, supervised, supervisorV1 } from "heartwood";
    const self = await supervised();
    self.onCommand("double", () => self.tasks.run<number>("forked", "double", 21));
    export async function typed(error: RpcError): Promise<boolean> {
      const { children } = await connect().supervisor.listChildren({});
      // @ts-expect-error
      const pid: string = children[0].pid;
      // @ts-expect-error
      const code: string = Status.NOT_FOUND;
      return children[0]?.state === supervisorV1.ChildState.RUNNING && error.code === Status.NOT_FOUND;
    }
    setInterval(() => {}, 60_000);
  `,
};

const npmSetting = (name) => execFileSync("npm", ["config", "get", name], { encoding: "utf8" }).trim();

/** A project whose commands run as a user who is not root, with a chosen Node.js first on the PATH. */
async function newcomer(context) {
  if (!existsSync(NEWEST_NODE)) cannotRun(context, `there is no ${NEWEST_NODE}; .ci/run installs it`);
  const redis = await startRedis(context);
  const project = await Project.create(
    {
      children: { app: { command: ["node", "main.mjs"], ready: "heartbeat", watch: "watched" } },
      worker_pools: {
        forked: { module: "./tasks.mjs", max_workers: 1 },
        shared: { module: "./tasks.mjs", max_workers: 1, pool_type: "thread", queue: redis.url },
      },
    },
    FILES,
  );
  rmSync(project.path("node_modules/heartwood"));
  const ids = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  const env = {
    ...Object.fromEntries(Object.entries(project.env).filter(([name]) => !/^npm_/i.test(name))),
    NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
    npm_config_registry: npmSetting("registry"),
    npm_config_prefix: project.path("global"),
    npm_config_prefer_offline: "true",
    npm_config_audit: "false",
    npm_config_update_notifier: "false",
  };
  const folders = env.PATH.split(delimiter).filter((folder) => !folder.startsWith(ROOT));
  const run = async (node, program, ...args) => {
    const PATH = [dirname(node), project.path("global/bin"), project.path("node_modules/.bin"), ...folders];
    const options = { ...ids, env: { ...env, PATH: PATH.join(delimiter) } };
    const { code, stdout, stderr } = await project.spawnProgram(program, args, options).done;
    expect(code, `${program} ${args.join(" ")}\n${stdout}${stderr}`).toBe(0);
    return stdout;
  };
  const handOver = () => {
    shareCache(project);
    if (ids.uid) execFileSync("chown", ["-hR", `${NOBODY}:${NOBODY}`, project.folder]);
  };
  return { project, run, handOver, nodes: [process.execPath, reachable(project, NEWEST_NODE, ids)] };
}

/** A checkout may be in a home folder that is closed to other users. */
function reachable(project, node, ids) {
  try {
    execFileSync(node, ["--version"], ids);
    return node;
  } catch {
    execFileSync("cp", ["-a", join(node, "../.."), project.path("node")]);
    return project.path("node/bin/node");
  }
}

/** Gives the user a copy of what `npm ci` has downloaded, since two users cannot write to one cache. */
function shareCache(project) {
  const cache = join(npmSetting("cache"), "_cacache");
  const filter = (path) => path !== join(cache, "tmp");
  if (existsSync(cache)) cpSync(cache, project.path(".npm/_cacache"), { recursive: true, filter });
}

/** Between them, these load every package in `dependencies`. */
async function expectAllToWork({ project, run, nodes }) {
  mkdirSync(project.path("node_modules/@types"), { recursive: true });
  symlinkSync(join(ROOT, "node_modules/@types/node"), project.path("node_modules/@types/node"));
  const tsc = project.spawnProgram(process.execPath, [join(ROOT, "node_modules/typescript/bin/tsc")]);
  expect(await tsc.done).toMatchObject({ code: 0, stdout: "" });

  for (const node of nodes) {
    const heartwood = (...args) => run(node, "heartwood", ...args);
    expect(await heartwood("import", "ecosystem.config.js")).toContain("command: [node, main.mjs]");
    await heartwood("up", "-d", "--port", String(project.port));
    const app = await project.untilState("app", "running");
    const gateway = await project.child("system/gateway");
    expect(readFileSync(`/proc/${gateway.pid}/cmdline`, "utf8").split("\0")[0]).toBe(realpathSync(node));
    expect(readFileSync(`/proc/${gateway.pid}/status`, "utf8")).toMatch(/^Uid:\t[1-9]/m);

    expect(await heartwood("send", "app", "double")).toContain("42");
    expect(await heartwood("task", "submit", "shared", "double", "--data", "617", "--wait")).toContain(
      "1234",
    );

    const origin = `http://${project.address("gateway", "http")}`;
    const page = await (await fetch(origin, { headers: { accept: "text/html" } })).text();
    const assets = [...page.matchAll(/(?:href|src)="([^"]+)"/g)].map(([, path]) => path);
    expect(assets).toContain("/dashboard/app.js");
    for (const path of assets) expect((await fetch(origin + path)).status, path).toBe(200);

    await until("the change is seen", async () => {
      project.write("watched/version", String(performance.now()));
      return (await project.child("app")).pid !== app.pid;
    });
    await heartwood("down");
  }
}

test("the tarball installs globally, and holds only what users need", async (context) => {
  const user = await newcomer(context);
  const { project, run, nodes } = user;
  const packing = ["pack", "--json", "--pack-destination", project.folder];
  const [packed] = Object.values(JSON.parse(execFileSync("npm", packing, { cwd: ROOT, encoding: "utf8" })));
  const needed =
    /^((README\.md|LICENSE|[\w.]+\.json)|proto\/.+\.proto|dist\/.+\.([cm]?js|d\.ts|json|html|css|svg|txt|py|toml|typed))$/;
  expect(packed.files.map(({ path }) => path).filter((path) => !needed.test(path))).toEqual([]);

  user.handOver();
  await run(nodes[0], "npm", "install", "-g", `./${packed.filename}`);
  symlinkSync(project.path("global/lib/node_modules/heartwood"), project.path("node_modules/heartwood"));
  const installed = readdirSync(project.path("node_modules/heartwood/node_modules"));
  expect(installed).toContain("koffi");
  for (const name of ["esbuild", "zod", "@grpc"]) expect(installed).not.toContain(name);
  expect(project.read("node_modules/heartwood/dist/licenses/programs.txt")).toMatch(
    /^zod \S+: MIT\n\n.*\n*Copyright/m,
  );
  expect(project.read("node_modules/heartwood/dist/licenses/dashboard.txt")).toMatch(/^preact /m);
  await expectAllToWork(user);
}, 600_000);

// Not with -g, under which npm prepares the clone in the very folder that it is still unpacking into.
test("a git URL installs into a project, and builds itself", async (context) => {
  const git = needProgram(context, "git");
  const user = await newcomer(context);
  const { project, run, nodes } = user;
  // The working tree, so that what is tested need not be committed.
  const listed = execFileSync(git, ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: ROOT,
  });
  for (const file of String(listed).split("\0"))
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), project.path(`repository/${file}`));
  project.write("package.json", "{}");
  user.handOver();
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"];
  for (const step of [["init"], ["add", "."], ["commit", "-m", "Test"]])
    await run(nodes[1], git, "-C", "repository", ...identity, ...step);

  await run(nodes[1], "npm", "install", `git+file://${project.path("repository")}`);
  await expectAllToWork(user);
}, 600_000);
