import { readdirSync } from "node:fs";
import { totalmem } from "node:os";
import { basename } from "node:path";
import { create } from "@bufbuild/protobuf";
import { type HeartbeatMessage, HeartbeatMessageSchema } from "../../gen/openclaw/ipc/ipc_messages_pb.ts";
import { attempt } from "../../lib/errors.ts";
import type { ComponentState } from "../components.ts";
import { invalid } from "../options.ts";
import type { Report } from "../problems.ts";

/** What a program says about itself in its heartbeats. A field keeps its value until it is given again. */
export interface SelfReport {
  /** The last two raise a warning. Neither restarts the program. */
  readonly health?: "healthy" | "degraded" | "critical";
  readonly activeTasks?: number;
  readonly completedTasks?: number;
  readonly errorCount?: number;
  /** Text to show beside it. */
  readonly status?: Readonly<Record<string, string>>;
  /** Figures of its own. */
  readonly metrics?: Readonly<Record<string, number>>;
}

/** Keeps a heartbeat within the 16 KB of it that the collector keeps. */
const MAX_MAP_BYTES = 4096;

type Rule = readonly [expected: string, test: (value: unknown) => boolean];

const count = (most: number): Rule => [
  `a whole number from 0 to ${most}`,
  (value) => typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= most,
];

const mapOf = (type: "string" | "number"): Rule => [
  `an object of ${type}s, of at most ${MAX_MAP_BYTES} bytes`,
  (value) =>
    typeof value === "object" &&
    value !== null &&
    Object.values(value).every((item) => typeof item === type) &&
    Buffer.byteLength(JSON.stringify(value)) <= MAX_MAP_BYTES,
];

const RULES: Readonly<Record<keyof SelfReport, Rule>> = {
  health: [
    '"healthy", "degraded" or "critical"',
    (value) => value === "healthy" || value === "degraded" || value === "critical",
  ],
  activeTasks: count(2 ** 32 - 1),
  completedTasks: count(Number.MAX_SAFE_INTEGER),
  errorCount: count(Number.MAX_SAFE_INTEGER),
  status: mapOf("string"),
  metrics: mapOf("number"),
};

/** 0 where there is no /proc. */
function entriesIn(folder: string): number {
  return attempt(() => readdirSync(folder).length) ?? 0;
}

/** Composes heartbeats from the process's own figures and what the program has reported. */
export class HeartbeatBuilder {
  readonly #path: string;
  readonly #type: string;
  readonly #report: Report;
  #said: SelfReport = {};
  #lastCpu = { usedMs: 0, atMs: 0 };

  constructor(path: string, type: string, report: Report) {
    this.#path = path;
    this.#type = type;
    this.#report = report;
  }

  /** A bad figure is reported and left out, since it is no reason to crash or to fall silent. */
  update(fields: SelfReport): void {
    for (const [name, value] of Object.entries(fields)) {
      const rule = Object.hasOwn(RULES, name) ? RULES[name as keyof SelfReport] : undefined;
      if (value === undefined) continue;
      if (rule?.[1](value))
        this.#said = { ...this.#said, [name]: typeof value === "object" ? { ...value } : value };
      else {
        const why = rule
          ? invalid(name, rule[0], value)
          : `"${name}" is not one of ${Object.keys(RULES).join(", ")}`;
        this.#report("a heartbeat field was left out", why);
      }
    }
  }

  compose(components: readonly ComponentState[]): HeartbeatMessage {
    const {
      health = "healthy",
      activeTasks,
      completedTasks = 0,
      errorCount = 0,
      status,
      metrics,
    } = this.#said;
    const residentBytes = process.memoryUsage.rss();
    return create(HeartbeatMessageSchema, {
      processId: this.#path,
      processType: this.#type,
      processName: basename(process.argv[1] ?? process.title),
      timestamp: BigInt(Date.now()),
      uptimeSeconds: BigInt(Math.floor(process.uptime())),
      cpuPercent: this.#cpuPercent(),
      memoryMb: residentBytes / 2 ** 20,
      memoryPercent: (100 * residentBytes) / totalmem(),
      threadCount: entriesIn("/proc/self/task"),
      handleCount: entriesIn("/proc/self/fd"),
      health: health === "healthy" && components.some(({ healthy }) => !healthy) ? "degraded" : health,
      activeTasks,
      completedTasks: BigInt(completedTasks),
      errorCount: BigInt(errorCount),
      status,
      customMetrics: metrics,
      components: [...components],
    });
  }

  /** Since the heartbeat before. */
  #cpuPercent(): number {
    const { user, system } = process.cpuUsage();
    const before = this.#lastCpu;
    this.#lastCpu = { usedMs: (user + system) / 1000, atMs: performance.now() };
    return (100 * (this.#lastCpu.usedMs - before.usedMs)) / Math.max(this.#lastCpu.atMs - before.atMs, 1);
  }
}
