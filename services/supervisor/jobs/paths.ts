import type { JobConfig } from "../../../lib/config/types.ts";
import { MAX_OVERLAP } from "./core/model.ts";

export const JOBS = "jobs";

export function jobPath(name: string): string {
  return `${JOBS}/${name}`;
}

export function runPath(name: string, slot: number): string {
  return `${jobPath(name)}/run.${slot}`;
}

/** `slot` is null for the job itself. */
export function parseJobPath(path: string): { name: string; slot: number | null } | undefined {
  const [, name, slot] = /^jobs\/([^/]+)(?:\/run\.(\d+))?$/.exec(path) ?? [];
  return name === undefined ? undefined : { name, slot: slot === undefined ? null : Number(slot) };
}

/** Every path that a run of these jobs can have. */
export function runPathsOf(jobs: readonly JobConfig[]): string[] {
  return jobs.flatMap(({ name, command, overlap }) => {
    const length = command === null ? 0 : overlap === "allow" ? MAX_OVERLAP : 1;
    return Array.from({ length }, (_, index) => runPath(name, index + 1));
  });
}
