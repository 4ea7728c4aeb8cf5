import { release } from "node:os";
import type { Abilities, Enforcement } from "../confinement.ts";
import { type Api, WindowsError } from "./api.ts";
import { Job } from "./job.ts";

/** Tests whether a CPU rate can be set. Windows refuses one where Remote Desktop's fair-share scheduling is on. */
function cpuEnforcement(api: Api): Enforcement {
  const job = new Job(api);
  try {
    job.setCpuRate(1);
    return { by: "system", how: "the Job Object's CPU rate, as a hard cap" };
  } catch (error) {
    if (!(error instanceof WindowsError)) throw error;
    return { by: "sampling", how: `only reported, because a CPU rate is refused: ${error.reason}` };
  } finally {
    job.close();
  }
}

export function abilities(api: Api): Abilities {
  const onWindows: Abilities = {
    host: `Windows ${release()}, with Job Objects`,
    limits: {
      memory: { by: "system", how: "the Job Object's limit on committed memory" },
      cpu: cpuEnforcement(api),
      handles: { by: "sampling", how: "the handle counts of the family's processes" },
      processes: { by: "system", how: "the Job Object's limit on active processes" },
    },
    overall: { by: "system", how: "one Job Object around those of the children" },
    priority: {
      holds: "yes",
      how: "the Job Object's priority class; above normal, it may reach only a child's first process",
    },
    affinity: { holds: "yes", how: "the Job Object's affinity, within the first 64 cores" },
    promises: {
      runsOnce: { holds: "yes", how: "a child starts only when its last Job Object is empty" },
      stops: { holds: "yes", how: "each child is born in a Job Object that no descendant can leave" },
      crashIsHarmless: {
        holds: "yes",
        how: "the launcher and each child hold the child's Job Object and pipes for the next supervisor",
      },
    },
  };
  // Wine accepts a job's limits without holding them, and no call shows that.
  if (!api.isWine) return onWindows;
  const sampled: Enforcement = { by: "sampling", how: "Wine does not hold a Job Object's limit" };
  const unmeasured: Enforcement = { by: "none", how: "Wine does not measure it" };
  return {
    ...onWindows,
    host: `Wine, as ${onWindows.host}`,
    limits: { memory: sampled, cpu: unmeasured, handles: unmeasured, processes: sampled },
    overall: sampled,
  };
}
