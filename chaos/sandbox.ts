import { execFile, execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import {
  appendFileSync,
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ROOT } from "../bench/sandbox.ts";
import { codeOf } from "../lib/errors.ts";
import { readProc } from "../lib/os/linux/proc.ts";
import type { Entry, ObservedProcess } from "./checks/evidence.ts";
import { RecordFile } from "./record.ts";
import { type ConfigVersions, configOf, SERVICES } from "./scenario.ts";

const COMMAND_TIMEOUT_MS = 300_000;

function switchesWhileFrozen(pid: number): number | undefined {
  const [, switches] =
    /^State:\s*T.*^voluntary_ctxt_switches:\s*(\d+)/ms.exec(readProc(`${pid}/status`)) ?? [];
  return switches === undefined ? undefined : Number(switches);
}

export interface CommandResult {
  readonly exitCode: number;
  readonly stdout: string;
  readonly stderr: string;
}

/** The folder of one chaos run, and the processes that carry its mark. It signals no others. */
export class Sandbox {
  readonly folder = realpathSync(mkdtempSync(join(tmpdir(), "heartwood-chaos-")));
  readonly stateDir = this.path(".heartwood");
  /** The number of the copy of the build that the commands run from. */
  version = 0;
  redisUrl: string | undefined;
  readonly #ledger = new RecordFile<Entry>(this.path("ledger"));
  readonly #mark = randomUUID();
  readonly #entries: Entry[] = [];
  readonly #commands = new AbortController();

  constructor() {
    cpSync(join(ROOT, "chaos", "programs"), this.folder, { recursive: true });
    for (const name of ["locks", "beats", "broken", "attempts", "released", "installed", "node_modules"])
      mkdirSync(this.path(name));
    // A copy, so that a build during a long run does not change what is being tried.
    const installed = this.path("node_modules", "heartwood");
    for (const name of ["dist", "package.json"])
      cpSync(join(ROOT, name), join(installed, name), { recursive: true });
    symlinkSync(join(ROOT, "node_modules"), join(installed, "node_modules"));
    this.write("package.json", '{"type": "module"}');
    this.install(0);
  }

  /** Makes another copy of the build, out of hard links. The older ones stay, since workers may still run from them. */
  install(version: number): void {
    execFileSync("cp", [
      "-al",
      this.path("node_modules", "heartwood"),
      this.path("installed", String(version)),
    ]);
    this.version = version;
  }

  writeConfig(versions: ConfigVersions): void {
    this.write("heartwood.yaml", JSON.stringify(configOf(versions, this.redisUrl)));
  }

  path(...names: string[]): string {
    return join(this.folder, ...names);
  }

  /** A reader sees the old content or the new. */
  write(name: string, text: string): void {
    writeFileSync(this.path(`${name}.new`), text);
    renameSync(this.path(`${name}.new`), this.path(name));
  }

  /** Runs a command, which must succeed. */
  async heartwood(...args: string[]): Promise<void> {
    const { exitCode, stdout, stderr } = await this.attempt(...args);
    if (exitCode !== 0) throw new Error(`\`${args.join(" ")}\` exited with ${exitCode}: ${stdout}${stderr}`);
  }

  /** Runs a command to its end. It throws only if that has no exit code. */
  attempt(...args: string[]): Promise<CommandResult> {
    if (this.#commands.signal.aborted) return Promise.reject(new Error("the run is over"));
    const inherited = Object.entries(process.env).filter(([name]) => !/^(HEARTWOOD_|NODE_)/.test(name));
    // Only what `up` or `upgrade` starts carries the mark, so that a blackout spares the other commands.
    const mark = (args[0] === "up" || args[0] === "upgrade") && { CHAOS_MARK: this.#mark };
    const home = { XDG_STATE_HOME: this.path("home/state"), XDG_CACHE_HOME: this.path("home/cache") };
    const env = { ...Object.fromEntries(inherited), ...home, ...mark };
    const options = { cwd: this.folder, env, timeout: COMMAND_TIMEOUT_MS, signal: this.#commands.signal };
    const cli = this.path("installed", String(this.version), "dist", "cli.js");
    return new Promise((resolve, reject) =>
      execFile(process.execPath, [cli, ...args], options, (error, stdout, stderr) => {
        const exitCode = error ? error.code : 0;
        if (typeof exitCode === "number") resolve({ exitCode, stdout, stderr });
        else reject(error);
      }),
    );
  }

  note(entry: Entry): void {
    appendFileSync(this.path("ledger"), `${JSON.stringify(entry)}\n`);
  }

  ledger(): readonly Entry[] {
    for (const entry of this.#ledger.readNew()) this.#entries.push(entry);
    return this.#entries;
  }

  alive(): ObservedProcess[] {
    return readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && this.observe(Number(name))) || []);
  }

  /** Undefined unless the process is alive and ours. Its path is empty if it is neither child nor service. */
  observe(pid: number): ObservedProcess | undefined {
    const environment = `\0${readProc(`${pid}/environ`)}`;
    const variable = (name: string): string => new RegExp(`\0${name}=([^\0]*)`).exec(environment)?.[1] ?? "";
    if (!environment.includes(`\0CHAOS_MARK=${this.#mark}\0`)) return undefined;
    const stat = readProc(`${pid}/stat`);
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (stat === "" || fields[0] === "Z" || fields[0] === "X") return undefined;
    const command = readProc(`${pid}/cmdline`).replaceAll("\0", " ").trim();
    const seen = { pid, startTicks: Number(fields[19]), command: command.slice(0, 200) };
    const own = [...SERVICES, "launcher"].find((name) => command.includes(`/dist/${name}.js`));
    if (variable("HEARTWOOD_HOOK") !== "") return { ...seen, side: "hook", path: "", run: seen.startTicks };
    if (!own) {
      const side = (["child", "job"] as const).find((each) => each === variable("CHAOS_SIDE")) ?? "unknown";
      return { ...seen, side, path: variable("HEARTWOOD_PATH"), run: Number(variable("HEARTWOOD_RUN")) };
    }
    // Between its fork and its exec, what a service spawns looks like that service, but has one thread.
    if (fields[17] === "1") return { ...seen, side: "unknown", path: "", run: seen.startTicks };
    const frozenAt = fields[0] === "T" ? switchesWhileFrozen(pid) : undefined;
    const version = Number(/\/installed\/(\d+)\/dist\//.exec(command)?.[1]);
    return { ...seen, side: "heartwood", path: `system/${own}`, run: seen.startTicks, version, frozenAt };
  }

  /** Does nothing if the process has ended, even if another now has its pid. */
  signal({ pid, startTicks }: ObservedProcess, signal: NodeJS.Signals): void {
    try {
      if (this.observe(pid)?.startTicks === startTicks) process.kill(pid, signal);
    } catch (error) {
      if (codeOf(error) !== "ESRCH") throw error;
    }
  }

  /** Kills all that is left. One empty look proves little, since a process shows no mark during its exec. */
  async clear(): Promise<void> {
    this.#commands.abort();
    for (let emptyScans = 0; emptyScans < 5; await sleep(50)) {
      const left = this.alive();
      for (const seen of left) this.signal(seen, "SIGKILL");
      emptyScans = left.length === 0 ? emptyScans + 1 : 0;
    }
  }
}
