// What a user may have meant by a word that is not known.
import { closest, distance } from "fastest-levenshtein";

/** Our keys and words, and what other supervisors call them. */
const ELSEWHERE: Readonly<Record<string, readonly string[]>> = {
  children: ["apps", "processes", "programs", "services"],
  worker_pools: ["pools"],
  command: ["args", "cmd", "execstart", "run", "script"],
  cwd: ["dir", "directory", "workdir", "working_dir", "workingdirectory"],
  env: ["environment"],
  replicas: ["instances", "numprocs"],
  restart: ["autorestart"],
  enabled: ["autostart", "disabled"],
  health: ["healthcheck", "liveness_probe"],
  limits: ["max_memory_restart"],
  ready: ["readiness_probe"],
  schedule: ["cron"],
  columns: ["cols", "width"],
  rows: ["height", "lines"],
  before_start: ["execstartpre", "pre_start", "prestart"],
  after_stop: ["execstoppost", "post_stop", "poststop"],
  permanent: ["always", "true", "unless_stopped", "yes"],
  transient: ["on_failure", "unexpected"],
  temporary: ["false", "never", "no"],
};

export function nearest(word: string, known: readonly string[]): string | undefined {
  if (known.length === 0) return undefined;
  const lower = word.toLowerCase();
  const found = closest(lower, [...known]);
  return distance(lower, found) <= Math.max(2, word.length / 3) ? found : undefined;
}

/** As `nearest`, among the config's own keys or words. */
export function meantBy(word: string, known: readonly string[]): string | undefined {
  const plain = word.toLowerCase().replaceAll("-", "_");
  return known.find((ours) => ELSEWHERE[ours]?.includes(plain)) ?? nearest(plain, known);
}

export function didYouMean(word: string | undefined): string {
  return word === undefined ? "" : `; did you mean ${word}?`;
}
