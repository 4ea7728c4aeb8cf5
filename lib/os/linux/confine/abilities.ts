import { release } from "node:os";
import type { Abilities, Enforcement } from "../../confinement.ts";
import type { Delegation } from "./delegation.ts";

/** The first kernel that keeps a reaped process's exit status for whoever watched it. */
const KEEPS_EXIT_STATUS = { major: 6, minor: 15 } as const;

/** `cgroup` is the delegated subtree, or the reason that there is none. */
export function linuxAbilities(cgroup: Delegation | string, mayRaisePriority: boolean): Abilities {
  const kernel = release();
  const has = (controller: string): boolean =>
    typeof cgroup !== "string" && cgroup.controllers.includes(controller);
  const sampled = (how: string): Enforcement => ({ by: "sampling", how });
  const backstop = has("pids") ? ", with cgroup v2 pids.max as a backstop" : "";
  const [major = 0, minor = 0] = kernel.split(/\D/).map(Number);
  const knowsExits = (major - KEEPS_EXIT_STATUS.major || minor - KEEPS_EXIT_STATUS.minor) >= 0;
  return {
    host:
      typeof cgroup === "string"
        ? `Linux ${kernel}, without cgroups: ${cgroup}`
        : `Linux ${kernel}, with the delegated cgroup ${cgroup.root}`,
    limits: {
      memory: has("memory")
        ? { by: "system", how: "cgroup v2 memory.max: the kernel kills the family at its limit" }
        : sampled("the family is killed once it is seen over its limit"),
      cpu: has("cpu")
        ? { by: "system", how: "cgroup v2 cpu.max" }
        : { by: "pausing", how: "SIGSTOP and SIGCONT, about ten times a second" },
      handles: { by: "system", how: "RLIMIT_NOFILE for each process, and sampling for the family's total" },
      processes: sampled(`the family is killed once it is seen over its limit${backstop}`),
    },
    overall: has("memory")
      ? { by: "system", how: `cgroup v2 memory.max for memory; sampling for processes${backstop}` }
      : sampled("one family is killed once the total is seen over a cap"),
    priority: mayRaisePriority
      ? { holds: "yes", how: "nice values from 19 to -14" }
      : { holds: "partly", how: "it can be lowered; raising it needs CAP_SYS_NICE, or LimitNICE=-14" },
    affinity: { holds: "yes", how: "sched_setaffinity" },
    promises: {
      runsOnce: {
        holds: "yes",
        how: "a new supervisor adopts or sweeps every marked process before it spawns",
      },
      stops: { holds: "yes", how: "descendants are found by their mark, also those that daemonise" },
      crashIsHarmless: {
        holds: "yes",
        how: `children run on and are adopted${
          knowsExits
            ? ""
            : `; before Linux ${KEEPS_EXIT_STATUS}, an adopted child's exit code can be unknown once the launcher has been killed`
        }`,
      },
    },
  };
}
