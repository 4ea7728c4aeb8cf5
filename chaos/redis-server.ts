import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync } from "node:fs";

/** A redis-server of the run's own, with the settings that the manual asks for. */
export class RedisServer {
  readonly url: string;
  readonly #arguments: string[];
  #process: ChildProcess | undefined;
  #isClosed = false;

  static isInstalled(): boolean {
    return spawnSync("redis-server", ["--version"]).status === 0;
  }

  constructor(folder: string, port: number) {
    const password = randomUUID();
    const durable = { appendonly: "yes", appendfsync: "always", "auto-aof-rewrite-min-size": "8mb" };
    const settings = { bind: "127.0.0.1", port, dir: folder, requirepass: password, ...durable };
    mkdirSync(folder, { recursive: true });
    this.url = `redis://:${password}@127.0.0.1:${port}`;
    this.#arguments = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  }

  /** Resolves once it has read its data back, and accepts connections. */
  start(): Promise<void> {
    if (this.#isClosed) return Promise.reject(new Error("the run is over"));
    const server = spawn("redis-server", this.#arguments, { stdio: ["ignore", "pipe", "inherit"] });
    this.#process = server;
    let log = "";
    return new Promise((resolve, reject) => {
      server.stdout.on("data", (text) => {
        log = (log + text).slice(-2000);
        if (log.includes("Ready to accept connections")) resolve();
      });
      server.on("close", () => reject(new Error(`redis-server ended:\n${log}`)));
    });
  }

  /** Returns what thaws it. */
  freeze(): () => void {
    const server = this.#process;
    server?.kill("SIGSTOP");
    return () => server?.kill("SIGCONT");
  }

  async kill(): Promise<void> {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  /** Kills it for good. */
  close(): Promise<void> {
    this.#isClosed = true;
    return this.kill();
  }
}
