import { spawn } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { ChildState, SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { allPages } from "../../lib/client/paging.ts";
import { addressOf } from "../../lib/instance/endpoints.ts";
import { Peer } from "../../lib/rpc/client.ts";
import { reservePorts } from "./ports.ts";
import { commandOf, kill, processesOf } from "./processes.ts";
import { until } from "./until.ts";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const CLI = join(ROOT, "dist", "cli.js");

/**
 * A user's project in a folder of its own, with its own ports, in which `import "heartwood"` works.
 * When the test ends it is shut down, and the test fails if a process is left.
 */
export class Project {
  #peers = new Map();
  #commands = new Set();

  /** `config` is YAML, an object, or a function from the project to either. `files` maps names to text. */
  static async create(config, files = {}) {
    const project = new Project();
    project.port = await reservePorts();
    project.folder = realpathSync(mkdtempSync(join(tmpdir(), "heartwood-test-")));
    project.stateDir = project.path(".heartwood");
    // NODE_EXTRA_CA_CERTS, for one, adds a tenth of a second to each of the many Node.js starts.
    const inherited = Object.entries(process.env).filter(
      ([name]) =>
        !/^(HEARTWOOD_|XDG_(STATE|CACHE)_HOME|VITEST|NODE_|FORCE_COLOR|PYTHONUNBUFFERED)/.test(name),
    );
    // A plain shell keeps the machine's own login scripts from slowing each start.
    project.env = {
      ...Object.fromEntries(inherited),
      TEST_FOLDER: project.folder,
      SHELL: "/bin/sh",
      // The user's own instance and the list of instances are under these.
      HOME: project.folder,
      ...(process.platform === "win32" && { LOCALAPPDATA: project.folder }),
    };
    onTestFinished(() => project.#cleanUp());
    mkdirSync(project.path("node_modules"));
    symlinkSync(ROOT, project.path("node_modules/heartwood"), "junction");
    for (const [name, text] of Object.entries(files)) project.write(name, text);
    if (config !== undefined) project.configure(config);
    return project;
  }

  /** Creates the project and runs `up -d`. */
  static async start(config, files) {
    const project = await Project.create(config, files);
    await project.up();
    return project;
  }

  path(name) {
    return join(this.folder, name);
  }

  write(name, text) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), text, { mode: 0o755 });
  }

  /** Empty if the file does not exist. */
  read(name) {
    return existsSync(this.path(name)) ? readFileSync(this.path(name), "utf8") : "";
  }

  lines(name) {
    return this.read(name).split("\n").filter(Boolean);
  }

  configure(config) {
    const value = typeof config === "function" ? config(this) : config;
    this.write("heartwood.yaml", typeof value === "string" ? value : JSON.stringify(value, null, 2));
  }

  /** Starts any program in the folder. `stdout` and `stderr` grow as it prints; `done` resolves at its end. */
  spawnProgram(program, args, options = {}) {
    const child = spawn(program, args, { cwd: this.folder, env: this.env, ...options });
    const command = { child, stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"]) {
      child[name]?.setEncoding("utf8").on("data", (text) => {
        command[name] += text;
      });
    }
    this.#commands.add(command);
    command.done = new Promise((resolve, reject) => {
      child.on("error", reject).on("close", (code, signal) => {
        this.#commands.delete(command);
        resolve({ code, signal, stdout: command.stdout, stderr: command.stderr });
      });
    });
    return command;
  }

  /** Starts a heartwood command. */
  spawn(...args) {
    return this.spawnProgram(process.execPath, [CLI, ...args]);
  }

  /** Runs a heartwood command, and returns its code, stdout and stderr. */
  run(...args) {
    const command = this.spawn(...args);
    command.child.stdin.end();
    return command.done;
  }

  /** Runs a heartwood command that must succeed, and returns its stdout. */
  async ok(...args) {
    const { code, stdout, stderr } = await this.run(...args);
    if (code !== 0) throw new Error(`heartwood ${args.join(" ")} exited with ${code}:\n${stdout}${stderr}`);
    return stdout;
  }

  /** Copies Heartwood into a folder of the project, and returns a function that runs that copy's command. */
  install(name) {
    cpSync(join(ROOT, "dist"), this.path(`${name}/dist`), {
      recursive: true,
      filter: (file) => !file.endsWith(".d.ts"),
    });
    this.write(`${name}/package.json`, '{"type": "module"}');
    symlinkSync(join(ROOT, "node_modules"), this.path(`${name}/node_modules`));
    return (...args) => this.spawnProgram(process.execPath, [this.path(`${name}/dist/cli.js`), ...args]).done;
  }

  async json(...args) {
    return JSON.parse(await this.ok(...args, "--json"));
  }

  /** Waits for each child's first attempt, however that goes. */
  async up() {
    const stdout = await this.ok("up", "-d", "--no-wait", "--port", String(this.port));
    await until("Heartwood has started", async () => (await this.supervisor.getInstance({})).started);
    return stdout;
  }

  get token() {
    return readFileSync(join(this.stateDir, "token"), "utf8").trim();
  }

  address(service, protocol = "grpc") {
    return addressOf({ bind: "127.0.0.1", basePort: this.port }, service, protocol);
  }

  /** A client with the admin token, and with the files in `this.tls` if the test has set that. */
  client(name, service) {
    if (!this.#peers.has(name))
      this.#peers.set(
        name,
        new Peer({ name, address: this.address(name), tls: this.tls, token: this.token }),
      );
    return this.#peers.get(name).client(service);
  }

  get supervisor() {
    return this.client("supervisor", SupervisorService);
  }

  async metrics(service, headers = { authorization: `Bearer ${this.token}` }) {
    return (await fetch(`http://${this.address(service, "http")}/metrics`, { headers })).text();
  }

  /** Every child by path, with its state in lower case, such as "running". It waits for a supervisor that is away. */
  async children() {
    const pages = await until("the supervisor answers", () =>
      allPages((pageToken) => this.supervisor.listChildren({ pageToken })),
    );
    const all = pages.flatMap((page) => page.children);
    return Object.fromEntries(
      all.map((child) => [child.path, { ...child, state: ChildState[child.state].toLowerCase() }]),
    );
  }

  async child(path) {
    return (await this.children())[path];
  }

  untilState(path, state) {
    return this.untilChild(path, `is ${state}`, (child) => child.state === state);
  }

  /** Waits until the child is running with another pid than it had. */
  untilReplaced({ path, pid }) {
    return this.untilChild(path, "is replaced", (child) => child.state === "running" && child.pid !== pid);
  }

  untilChild(path, what, test) {
    return until(`${path} ${what}`, async () => {
      const child = await this.child(path);
      if (child && test(child)) return child;
      throw new Error(`It is ${child?.state} with pid ${child?.pid}: ${child?.detail}`);
    });
  }

  /** Kills a child's main process, and returns the child as it was. */
  async kill(path, signal = "SIGKILL") {
    const child = await this.untilChild(path, "has a process", ({ pid }) => pid > 0);
    kill(child.pid, signal);
    return child;
  }

  /** The whole journal. */
  async events() {
    const events = [];
    for await (const batch of this.supervisor.watchEvents({ noFollow: true })) events.push(...batch.events);
    return events;
  }

  /** A child's current log file, without the timestamps. */
  log(path) {
    return this.read(`.heartwood/logs/${path}.log`).replace(/^\S+ /gm, "");
  }

  processes() {
    return processesOf(this.folder);
  }

  async #cleanUp() {
    const running = this.processes();
    for (const pid of running) kill(pid, "SIGCONT");
    if (running.length > 0) {
      // The call is cheaper than the command, which is for an instance that was killed or has moved.
      const ask = async () => this.supervisor.shutdown({ kill: true }, { deadlineMs: 30_000 });
      await ask().catch(() => this.run("down", "--kill", "--state-dir", this.stateDir));
    }
    for (const peer of this.#peers.values()) peer.close();
    const unfinished = [...this.#commands];
    for (const { child } of unfinished) child.kill("SIGKILL");
    await until("the test's processes are gone", () => this.processes().length === 0, 30_000).catch(() => {});
    const left = this.processes().map((pid) => `${pid} ${commandOf(pid)}`);
    await until("what was left is killed", () => {
      const pids = this.processes();
      for (const pid of pids) kill(pid);
      return pids.length === 0;
    });
    await this.beforeRemoval?.();
    rmSync(this.folder, { recursive: true, force: true });
    if (left.length > 0) throw new Error(`Processes were left behind:\n${left.join("\n")}`);
  }
}
