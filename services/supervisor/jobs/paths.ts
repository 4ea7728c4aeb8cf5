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
