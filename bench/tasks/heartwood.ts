import { execFile } from "node:child_process";
import { randomInt } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import type * as Library from "../../sdk/index.ts";
import { type Contender, WORKER_PROCESSES } from "./contender.ts";
import { poll } from "./machine.ts";

export const POOL = "bench";

/** A built Heartwood with one pool. Only the pool's shape is set; all else has its default. */
export class HeartwoodContender implements Contender {
  readonly api: Library.Heartwood;
  readonly stateDir: string;
  readonly #folder: string;

  private constructor(folder: string, { connect }: typeof Library) {
    this.#folder = folder;
    this.stateDir = join(folder, ".heartwood");
    this.api = connect({ stateDir: this.stateDir });
  }

  static async start(folder: string, atOnce: number, settings = {}): Promise<HeartwoodContender> {
    const shape = atOnce > 1 ? { pool_type: "async", max_concurrency: atOnce } : { pool_type: "prefork" };
    const size = { min_workers: WORKER_PROCESSES, max_workers: WORKER_PROCESSES };
    const config = { worker_pools: { [POOL]: { module: "./tasks.mjs", ...shape, ...size, ...settings } } };
    writeFileSync(join(folder, "tasks.mjs"), "export const echo = async (payload) => payload;\n");
    writeFileSync(join(folder, "heartwood.yaml"), JSON.stringify(config));
    await command(folder, ["up", "-d", "--port", String(10_000 + randomInt(100) * 20)]);
    const shipped = await import(pathToFileURL(resolve("dist", "library", "index.js")).href);
    const contender = new HeartwoodContender(folder, shipped);
    await poll("the workers connect", async () => (await contender.#pool())?.workers === WORKER_PROCESSES);
    return contender;
  }

  command(...args: string[]): Promise<string> {
    return command(this.#folder, args);
  }

  async submit(payloads: readonly unknown[]): Promise<void> {
    await this.api.tasks.submitAll(POOL, "echo", payloads);
  }

  async runFromCommand(payloads: readonly unknown[]): Promise<void> {
    const lines = payloads.map((payload) => `${JSON.stringify(payload)}\n`).join("");
    writeFileSync(join(this.#folder, "tasks.jsonl"), lines);
    const results = await this.command("task", "submit", POOL, "echo", "--from", "tasks.jsonl", "--wait");
    if (results !== lines) throw new Error("task submit did not print every result in order");
  }

  async finished(): Promise<number> {
    const succeeded = (await this.#pool())?.succeeded ?? 0;
    // A count can be a few milliseconds ahead of the disk, and a list never is.
    await this.api.pools.listTasks({ pool: POOL, pageSize: 1 });
    return succeeded;
  }

  run(payload: unknown): Promise<unknown> {
    return this.api.tasks.run(POOL, "echo", payload);
  }

  /** The pool-manager's comes first. */
  async pids(): Promise<number[]> {
    const { children } = await this.api.supervisor.listChildren({});
    const under = (prefix: string) => children.filter(({ path, pid }) => path.startsWith(prefix) && pid > 0);
    return [...under("system/pool-manager"), ...under("pools/")].map(({ pid }) => pid);
  }

  async stop(): Promise<void> {
    this.api.close();
    await this.command("down");
  }

  async #pool() {
    return (await this.api.pools.listPools({})).pools[0];
  }
}

/** The benchmark runs from the package's folder. */
async function command(folder: string, args: readonly string[]): Promise<string> {
  // Extra certificates would add a tenth of a second to each start of Node.js.
  const options = { cwd: folder, env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined } };
  return (await promisify(execFile)(process.execPath, [resolve("dist", "cli.js"), ...args], options)).stdout;
}
