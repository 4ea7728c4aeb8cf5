/** What follows the path in a chat's title, and the command to run if that is not `why`. NAME stands for the pool or job. */
type Wording = readonly [phrase: string, command?: string];

/** Every kind of incident. */
const WORDING = {
  parked: ["is down"],
  setup_failed: ["failed to set up"],
  escalated: ["gave up"],
  flapping: ["keeps failing"],
  failed: ["has failed"],
  blocked: ["is blocked"],
  replacement_failed: ["could not be replaced by its new run"],
  long_rest: ["has only rested for a day"],
  stalling: ["keeps stalling"],
  restart_loop: ["keeps restarting itself"],
  roll_halted: ["has a halted rolling restart"],
  not_accepting: ["accepts no connections"],
  limit_breached: ["went over a limit"],
  spend_limit: ["has reached its spending limit"],
  spend_warning: ["is near its spending limit"],
  component_failed: ["has a failed component"],
  dead_task: ["has dead tasks", "task list NAME --state dead"],
  pool_failing: ["is failing", "pools"],
  stranded_tasks: ["has tasks that nothing runs", "pools"],
  tasks_lost: ["has lost tasks", "pools"],
  job_failed: ["failed", "jobs NAME"],
  job_overdue: ["is overdue", "jobs NAME"],
  job_hung: ["is hung", "jobs NAME"],
  job_missed: ["missed its run", "job run NAME"],
  job_unknown: ["may not have succeeded", "jobs NAME"],
  undeclared_sender: ["sends heartbeats that nobody watches", "sweep"],
  no_owner: ["has no owner", "sweep"],
  disk_full: ["cannot write to its disk", "check"],
  state_lost: ["has lost stored state", "check"],
  heartbeats_overdue: ["cannot tell whether children hang", "check"],
  service_down: ["is down", "check"],
  delivery_lost: ["could not deliver an alert", "sinks"],
} satisfies Record<string, Wording>;

export type Kind = keyof typeof WORDING;
export const KINDS = Object.keys(WORDING) as readonly Kind[];

export function wordingOf(kind: Kind): Wording {
  return WORDING[kind];
}
