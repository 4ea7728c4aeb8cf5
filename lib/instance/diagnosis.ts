// The answer of `heartwood doctor`, which the supervisor and the command put together in the same way.
import { existsSync, statfsSync } from "node:fs";
import { dirname } from "node:path";
import { create } from "@bufbuild/protobuf";
import {
  type DiagnoseResponse,
  DiagnoseResponseSchema,
  FindingSchema,
  Holds,
  Means,
  type Finding as WireFinding,
} from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { LIMIT_KEYS } from "../config/limits.ts";
import { type Abilities, RESOURCES, type Verdict } from "../os/confinement.ts";
import { capitals } from "../rpc/enums.ts";

export interface Finding extends Verdict {
  readonly name: string;
}

const IN_MEMORY = "is in memory, so a reboot loses its tasks";
const ON_NETWORK = "is on a network file system, where SQLite's locks and syncs cannot be trusted";
/** By the type that Linux's statfs(2) gives: tmpfs, ramfs, NFS, SMB2, CIFS, 9P. */
const UNFIT_FILE_SYSTEMS: ReadonlyMap<number, string> = new Map([
  [0x01021994, IN_MEMORY],
  [0x858458f6, IN_MEMORY],
  [0x6969, ON_NETWORK],
  [0xfe534d42, ON_NETWORK],
  [0xff534d42, ON_NETWORK],
  [0x01021997, ON_NETWORK],
]);

export function findingOf({ name, holds, how }: Finding): WireFinding {
  return create(FindingSchema, { name, holds: Holds[capitals(holds)], how });
}

function durabilityOf(stateDir: string): Verdict {
  let folder = stateDir;
  while (!existsSync(folder) && dirname(folder) !== folder) folder = dirname(folder);
  const flaw = process.platform === "linux" && UNFIT_FILE_SYSTEMS.get(statfsSync(folder).type >>> 0);
  return flaw
    ? { holds: "partly", how: `the state folder ${stateDir} ${flaw}` }
    : { holds: "yes", how: "a task is acknowledged only once it is synced to disk" };
}

/** What only a running supervisor knows. */
interface RuntimeFacts {
  readonly storeProblem: string | undefined;
  /** What the operating system has refused it. */
  readonly warnings: readonly string[];
}

export function diagnose(abilities: Abilities, stateDir: string, running?: RuntimeFacts): DiagnoseResponse {
  const { host, limits, overall, priority, affinity, promises } = abilities;
  const reasons: Verdict = running?.storeProblem
    ? { holds: "no", how: running.storeProblem }
    : { holds: "yes", how: "`heartwood why` and `heartwood incidents` tell them" };
  return create(DiagnoseResponseSchema, {
    host,
    running: running !== undefined,
    limits: [
      ...RESOURCES.map((resource) => ({ key: LIMIT_KEYS[resource], ...limits[resource] })),
      { key: "isolation.job_objects", ...overall },
    ].map(({ key, by, how }) => ({ key, means: Means[capitals(by)], how })),
    promises: [
      { name: "What should run, runs, once", ...promises.runsOnce },
      { name: "What should stop, stops", ...promises.stops },
      { name: "Heartwood's own crash is harmless", ...promises.crashIsHarmless },
      { name: "Accepted work is never lost", ...durabilityOf(stateDir) },
      { name: "Every restart has a reason", ...reasons },
    ].map(findingOf),
    checks: [
      { name: "priority", ...priority },
      { name: "affinity", ...affinity },
      ...(running?.warnings ?? []).map((how): Finding => ({ name: "warning", holds: "partly", how })),
    ].map(findingOf),
  });
}
