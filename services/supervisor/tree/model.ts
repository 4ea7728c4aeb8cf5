import type { Nodes, Test } from "./nodes.ts";

/** The path of the topmost node, whose children are system/, the user's root, pools/ and jobs/, in start order. */
export const TOP = "";
/** The user's root supervisor. Its children's paths have no prefix. */
export const ROOT = "/";

export type RestartType = "permanent" | "transient" | "temporary";
export type Strategy = "one_for_one" | "rest_for_one" | "one_for_all";

interface CommonSpec {
  readonly path: string;
  readonly restart: RestartType;
  readonly enabled: boolean;
  readonly dependsOn: readonly string[];
  /** How long a trial must stay up to succeed. */
  readonly trialMs: number;
}

export interface ProcessSpec extends CommonSpec {
  readonly kind: "process";
  /** A digest of all the settings that only a restart can change. */
  readonly definition: string;
  /** A `system` process is restarted without asking anyone; an `on_demand` one runs while a client is attached. */
  readonly role: "service" | "setup" | "on_demand" | "system";
  readonly readyTimeoutMs: number | null;
  /** Its first attempt is over as soon as its spawn has been carried out. */
  readonly readyAtSpawn?: boolean;
  /** It has no `ready`, and is ready once it takes connections, which it may do just before its start fails. */
  readonly readyAtListen?: true;
  /** Its spawn may wait for a hook, so a later sibling that starts in the same step could overtake it. */
  readonly hasHooks?: true;
  /** The wait before it starts again after a clean exit. */
  readonly delayMs?: number;
  /** The exit codes with which it asks to rest. */
  readonly rest?: { readonly exitCodes: readonly number[]; readonly forMs: number };
  /** Its progress is judged by the counts of tasks in its heartbeats. */
  readonly countsTasks?: boolean;
  /** `replace: start_first`: while it works, a restart starts the new run before it stops the old. */
  readonly startsFirst?: boolean;
  /** It is handed sockets that Heartwood holds. */
  readonly listens?: boolean;
}

export interface GroupSpec extends CommonSpec {
  readonly kind: "group";
  /** "replicas" and "side_by_side" start and stop their children all at once, and restart each one alone. */
  readonly strategy: Strategy | "replicas" | "side_by_side";
  readonly budget: { readonly maxRestarts: number; readonly windowMs: number } | null;
  /** Whether its failure ends Heartwood. */
  readonly exitOnFailure: boolean;
  /** Set for system/ if the user's root may start while the services do. Pools and jobs still wait for them. */
  readonly letsRootStart?: true;
  /** Set for replicas that share a socket, or start first. They restart one at a time, so that the others go on serving. */
  readonly rolls?: true;
}

/** A spec with its subtree. */
export type Plan = ProcessSpec | (GroupSpec & { readonly children: readonly Plan[] });

export type Exit = (
  | { readonly kind: "code"; readonly code: number }
  | { readonly kind: "signal"; readonly signal: string }
  | { readonly kind: "unknown" }
) & {
  /** Set if the run, or what was left of its family, was killed because it had not stopped in this time. */
  readonly killedAfterMs?: number;
  /** The likely cause, which is told if the exit is a failure. */
  readonly hint?: string;
};

/** What went wrong with a run. */
export type Fault =
  | { readonly kind: "exit"; readonly exit: Exit }
  /** It did its work and exited with 0. It is restarted as after a failure, but at no cost to any budget. */
  | { readonly kind: "clean_exit" }
  | { readonly kind: "cannot_start"; readonly problem: string }
  | { readonly kind: "not_ready"; readonly timeoutMs: number }
  | { readonly kind: "unhealthy"; readonly problem: string }
  | { readonly kind: "silent"; readonly timeoutMs: number }
  /** `lacking` says what would have been progress, such as "no new output". */
  | { readonly kind: "stalled"; readonly timeoutMs: number; readonly lacking: string }
  /**
   * `problem` is the rest of a sentence that begins with the child's name. It gives the limit and what was measured.
   */
  | { readonly kind: "limit"; readonly problem: string }
  | { readonly kind: "gave_up"; readonly why: string; readonly because: Failure };

export interface Failure {
  readonly path: string;
  readonly run: number;
  readonly wallMs: number;
  readonly fault: Fault;
  /** Set if the run ended before it was ready. */
  readonly neverReady?: boolean;
}

/** Why something starts or stops. Each holds its own chain, so that it can be told without the journal. */
export type Cause =
  /** `token` is the name of the token that asked, which `what` tells too. Without `as`, it counts as a command. */
  | {
      readonly kind: "outside";
      readonly what: string;
      readonly wallMs: number;
      readonly token?: string;
      readonly as?: "rest" | "self_restart";
    }
  | { readonly kind: "failure"; readonly failure: Failure }
  | { readonly kind: "trial"; readonly failure: Failure }
  | { readonly kind: "sibling"; readonly failure: Failure; readonly strategy: Strategy }
  | { readonly kind: "ancestor"; readonly path: string; readonly because: Cause };

export interface LiveRun {
  readonly run: number;
  readonly definition: string;
  readonly startedAtMs: number;
  readonly readyAtMs: number | null;
}

export interface StartingRun extends LiveRun {
  readonly kind: "starting";
  readonly deadlineMs: number | null;
  /** Its spawn waits for a hook, and the wait for readiness has yet to begin. */
  readonly isPreparing?: true;
  /** How much longer than its readiness timeout it has asked for. */
  readonly extensionMs?: number;
}

/** Deadlines live in the phase that they belong to, so a timer can never outlast its reason. */
export type Phase =
  | { readonly kind: "idle" }
  | StartingRun
  | (LiveRun & { readonly kind: "running" })
  | (LiveRun & { readonly kind: "stopping"; readonly failure: Failure | null })
  /** `covered`: a wider restart has since taken in this child, so its own failure restarts nobody else. */
  | {
      readonly kind: "deciding";
      readonly failure: Failure;
      readonly deadlineMs: number;
      readonly covered: boolean;
    }
  | { readonly kind: "backoff"; readonly failure: Failure; readonly untilMs: number; readonly reason: string }
  | {
      readonly kind: "parked";
      readonly failure: Failure;
      readonly trialAtMs: number | null;
      readonly reason: string;
    }
  /** It needs no restart. `cause` is its own exit, or what stopped it for good. */
  | { readonly kind: "done"; readonly ok: boolean; readonly cause: Cause };

/** The second run of a child that starts first. */
export type OtherRun = LiveRun & {
  readonly cause: Cause;
} /** The new run, which takes over once it is ready. There is one only while the node's phase is `running`. */ & (
    | StartingRun
    /** An old run that has been replaced, or a new one that has failed or is no longer wanted. */
    | { readonly kind: "stopping"; readonly failure: Failure | null }
  );

export interface StopRequest {
  readonly cause: Cause;
  /** It waits for later siblings to stop, and holds back every start under its supervisor. */
  readonly ordered: boolean;
  /** It does not come back. */
  readonly final: boolean;
}

/** One reason for a node to be at rest. */
export interface Rest {
  /** Who asked. A timed rest is by "hand", "itself" or "loop". Any other name is that of a part which will release it. */
  readonly by: string;
  readonly cause: Cause;
  /** It completes "because …". */
  readonly reason: string;
  /** When a timed rest is over, on each of the two clocks. */
  readonly end: { readonly atMs: number; readonly wallMs: number } | null;
}

export interface Roll {
  readonly cause: Cause;
  readonly queue: readonly string[];
  /** Those that must be ready before the next is restarted. */
  readonly current: readonly string[];
  readonly rolled: readonly string[];
  /** This run and later ones began after the roll was asked for, so they are waited for and not restarted. */
  readonly fromRun: number;
  /** Set while the roll waits to see whether its first process stays up, to the end of that wait. */
  readonly watchUntilMs?: number;
}

export interface Node {
  readonly spec: ProcessSpec | GroupSpec;
  readonly parent: string | null;
  readonly children: readonly string[];
  readonly phase: Phase;
  /** Why its current run was started, or why its next will be. */
  readonly cause: Cause;
  /** A request to stop the current run. It is set only while the node is live. */
  readonly stop: StopRequest | null;
  /** Set while it is kept stopped, by `heartwood stop` or by `enabled: false`. */
  readonly held: { readonly by: "hand" | "config"; readonly cause: Cause } | null;
  /** Set while it rests, and never empty. It stays down until the last of them has ended. */
  readonly rests?: readonly Rest[];
  /** When it first rested of its own accord, if no run since then has lasted long enough to have done any work. */
  readonly onlyRestedSinceWallMs?: number;
  /** The latest runs that asked to be restarted, each with the node's age then. */
  readonly selfRestarts?: readonly { readonly run: number; readonly ageMs: number }[];
  /** How many runs in a row, up to `run`, have stalled with little or no progress made. */
  readonly stalls?: { readonly count: number; readonly run: number; readonly timeoutMs: number };
  /** Whether a client is attached, without which an `on_demand` process does not run. */
  readonly attached: boolean;
  /** Whether its first attempt, since its supervisor or a command started it, is over. */
  readonly attempted: boolean;
  /** Whether it was parked, and is now being tried again. */
  readonly trial: boolean;
  /** It has left the config. Once it is down it is dropped, or gives way to `replacement`. */
  readonly leaving: { readonly replacement: Plan | null; readonly cause: Cause } | null;
  readonly starts: number;
  /** A run id. Any lower one at this path belonged to an earlier child. A node from version 0.1 has none. */
  readonly firstRun?: number;
  readonly lastRun: number;
  /** Time spent ready, over all its finished runs. Its restart window is measured in this time. */
  readonly ageMs: number;
  /** A run id. The failures of earlier runs no longer count against its budget. */
  readonly historyFrom: number;
  /** For a supervisor, the times within its window at which it restarted a child. */
  readonly restartsAtMs: readonly number[];
  readonly roll: Roll | null;
  /** Why its last roll halted. It is cleared once the roll has been finished or the change undone. */
  readonly rollHalt: string | null;
  /** The processes that the halted roll left. Each is done once it is running with a run id of at least `fromRun`. */
  readonly rollLeft?: {
    readonly paths: readonly string[];
    readonly fromRun: number;
    readonly sinceMs: number;
  };
  /** The older definition that it starts with, because a roll has yet to reach it or its replacement has failed. */
  readonly keeps?: string;
  /**
   * A pending restart. It is `deferred` while the child, once stopped, would have to wait for another before it could
   * start.
   */
  readonly dueRestart?: { readonly cause: Cause; readonly ordered: boolean; readonly deferred: boolean };
  /** When its replacement began to wait for its turn, or its other run began to start or to stop. */
  readonly replacingSinceMs?: number;
  /** The run that it has besides the one in its phase, during a replacement. */
  readonly other?: OtherRun;
  /** `listen` has been added or removed since its run began, so that run and the next would fight over the port. */
  readonly mustStopFirst?: boolean;
  /** Why its last replacement did not take over. It is cleared by the next try, or by a start that succeeds. */
  readonly failedReplacement?: { readonly failure: Failure; readonly sinceMs: number };
  /** When its phase or its hold last changed. */
  readonly sinceMs?: number;
  /** Time spent ready in the runs that have ended cleanly since its last failure. */
  readonly cleanMs?: number;
}

export interface Tree {
  readonly nodes: Nodes<Node>;
  readonly nextRun: number;
  /**
   * By path, the pids that ended runs have left and that cannot be killed. A path here need not have a node. This map
   * is not stored with the tree.
   */
  readonly survivors?: ReadonlyMap<string, readonly number[]>;
}

/** The nodes without the rest of the tree. It is all that a `NodeTest` is given. */
export type Shape = Pick<Tree, "nodes">;
export type NodeTest = Test<Node>;

/** `nowMs` is steady and times everything. `wallMs` is shown, and can end a rest. */
export interface Moment {
  readonly nowMs: number;
  readonly wallMs: number;
}

export type Decision =
  | { readonly action: "restart"; readonly delayMs: number; readonly reason: string }
  | { readonly action: "park"; readonly trialAfterMs: number | null; readonly reason: string }
  | { readonly action: "escalate"; readonly reason: string };

/**
 * News of one run. It is dropped unless that run is the child's current one, or its other one. `preparing` and `prepared`
 * stop and start the clock of its ready timeout, while its spawn waits for a hook or for its turn among many.
 */
export type RunEvent = { readonly path: string; readonly run: number } & (
  | { readonly type: "preparing" | "prepared" }
  /** It asks for this long from now in which to get ready. */
  | { readonly type: "extended"; readonly byMs: number }
  | { readonly type: "ready" }
  /** It has begun to stop without being asked. Its exit is then judged as any other. */
  | { readonly type: "stopping" }
  /**
   * The run must be stopped, and counts as failed. If the fault is an exit or a failed start, only its stop command or
   * its `after_stop` hook is still running.
   */
  | { readonly type: "faulted"; readonly fault: Fault }
  /** Its whole family is gone, or is among the survivors. */
  | { readonly type: "ended"; readonly exit: Exit }
  | { readonly type: "spawn_failed"; readonly problem: string }
  /**
   * The run is over through no fault of its own: it was cancelled before its spawn, or the last supervisor died
   * before it had recorded a process. With `what`, the process ended together with that supervisor.
   */
  | { readonly type: "lost"; readonly what?: string }
  | { readonly type: "decided"; readonly decision: Decision }
);

/** `what` completes "because …", as in "`heartwood stop` was run". */
export type CommandEvent = { readonly path: string; readonly what: string; readonly token?: string } & (
  | { readonly type: "start" | "stop" | "restart" | "roll" | "attach" | "detach" }
  /** A restart that no operator asked for, as when a watched file changes. It leaves a stopped child alone. */
  | { readonly type: "refresh" }
  /** All that a command does to a pool's group. The rest of it is the pool-manager's to carry out. */
  | { readonly type: "end_rest" }
);

export type RestEvent = { readonly path: string } & (
  | { readonly type: "stop_for"; readonly forMs: number; readonly what: string; readonly token?: string }
  /** Keeps the subtree at rest until a `release` with the same `by`. A repeat only changes the reason. */
  | { readonly type: "rest"; readonly by: string; readonly reason: string }
  | { readonly type: "release"; readonly by: string; readonly what: string }
  /** The run has asked to rest, or else its output has matched its pattern. */
  | { readonly type: "own_rest"; readonly run: number; readonly forMs: number; readonly hasAsked: boolean }
  /** The run has asked to be restarted, which in a loop takes a rest first. */
  | { readonly type: "own_restart"; readonly run: number }
  /** Brings back the rests that the path had before Heartwood came up afresh. */
  | ({ readonly type: "resume_rests" } & KeptRests)
);

/** What of a node outlasts `down` and a reboot. */
export interface KeptRests {
  readonly rests: readonly Rest[];
  readonly onlyRestedSinceWallMs?: number;
}

export type TreeEvent =
  | RestEvent
  | RunEvent
  | CommandEvent
  /** Replaces the subtree at the plan's path. */
  | { readonly type: "configure"; readonly plan: Plan; readonly what: string; readonly token?: string }
  | { readonly type: "survivors"; readonly survivors: NonNullable<Tree["survivors"]> }
  | { readonly type: "shutdown"; readonly what: string }
  /** A new supervisor has taken over this state. */
  | { readonly type: "recovered" }
  | { readonly type: "tick" };

/** What the restart-manager needs to know about a failure. */
export interface Report {
  readonly path: string;
  readonly run: number;
  readonly historyFrom: number;
  readonly ageMs: number;
  readonly exitCode: number | null;
  readonly silent: boolean;
  readonly trial: boolean;
  readonly undecided: boolean;
}

/** An entry for the journal. */
export type Note = {
  readonly path: string;
  readonly run: number;
} /** `replaces` is the run that goes on working until this one is ready. */ & (
  | { readonly kind: "started"; readonly cause: Cause; readonly again: boolean; readonly replaces?: number }
  | { readonly kind: "ready"; readonly replaces?: number }
  | { readonly kind: "recovered" }
  /** `stays`, here and below, is the child's current run, if this is its other one. */
  | { readonly kind: "stopping"; readonly cause: Cause; readonly stays?: number }
  | { readonly kind: "stopped"; readonly cause: Cause; readonly exit: Exit | null; readonly stays?: number }
  | { readonly kind: "exited"; readonly exit: Exit; readonly clean?: boolean; readonly rest?: Cause }
  | {
      readonly kind: "failed";
      readonly failure: Failure;
      readonly exit: Exit | null;
      readonly stays?: number;
    }
  | { readonly kind: "backoff"; readonly delayMs: number; readonly reason: string; readonly clean?: boolean }
  | { readonly kind: "parked"; readonly trialAfterMs: number | null; readonly reason: string }
  | {
      readonly kind: "notice";
      readonly text: string;
      readonly haltsRollOf?: Cause;
      readonly state?: "resting";
    }
);

export type Effect =
  | { readonly type: "spawn"; readonly path: string; readonly run: number }
  | { readonly type: "stop"; readonly path: string; readonly run: number }
  | { readonly type: "report"; readonly report: Report }
  | { readonly type: "note"; readonly note: Note }
  | { readonly type: "give_up"; readonly failure: Failure };

/** Whether the node has a run, even one that is stopping. */
export function isLive(phase: Phase): phase is Extract<Phase, LiveRun> {
  return phase.kind === "starting" || phase.kind === "running" || phase.kind === "stopping";
}

/** Whether the node has a run that has not begun to stop. */
export function isUp(phase: Phase): phase is Extract<Phase, { kind: "starting" | "running" }> {
  return phase.kind === "starting" || phase.kind === "running";
}

/** The node's live runs, the current one first. */
export function runsOf({ phase, other }: Node): (Extract<Phase, LiveRun> | OtherRun)[] {
  return [...(isLive(phase) ? [phase] : []), ...(other ? [other] : [])];
}

export function startsFirst({ spec }: Node): boolean {
  return spec.kind === "process" && spec.startsFirst === true;
}

/** Whether a restart now would keep its run going until the new one is ready. */
export function isReplaceable(node: Node): boolean {
  return startsFirst(node) && node.phase.kind === "running" && node.stop === null && !node.mustStopFirst;
}

/** Whether it has a second run, or is about to start one. */
export function isBeingReplaced(node: Node): boolean {
  return node.other !== undefined || (isReplaceable(node) && node.dueRestart?.deferred === false);
}

/** Whether its process runs an older definition than its spec. */
export function isOutdated({ spec, phase }: Node): boolean {
  return spec.kind === "process" && isUp(phase) && phase.definition !== spec.definition;
}

/** Whether a rest of its own keeps it down. A pool's group stays up, since the pool-manager drains its workers. */
export function isResting({ rests, spec }: Node): boolean {
  return rests !== undefined && !/^pools(\/|$)/.test(spec.path);
}

/** The rests of the node and of all above it, nearest first. */
export function restsOver(tree: Tree, path: string): Rest[] {
  const node = tree.nodes.get(path);
  return node ? [node, ...ancestorsOf(tree, node)].flatMap(({ rests }) => rests ?? []) : [];
}

/** Whether its own failure has ended it, and its `restart` allows no other try. */
export function hasFailedForGood({ phase }: Node): boolean {
  return phase.kind === "done" && !phase.ok && phase.cause.kind === "failure";
}

export function isReplicaSet(node: Node): boolean {
  return node.spec.kind === "group" && node.spec.strategy === "replicas";
}

export function hasRole(node: Node, role: ProcessSpec["role"]): boolean {
  return node.spec.kind === "process" && node.spec.role === role;
}

export function nodeAt(tree: Shape, path: string): Node {
  const node = tree.nodes.get(path);
  if (!node) throw new Error(`the tree has no node at "${path}"`);
  return node;
}

export function childrenOf(tree: Shape, node: Node): Node[] {
  return node.children.map((path) => nodeAt(tree, path));
}

/** The node and all under it, in start order. */
export function subtreeOf(tree: Tree, node: Node): Node[] {
  const all: Node[] = [];
  const add = (each: Node): void => {
    all.push(each);
    for (const path of each.children) add(nodeAt(tree, path));
  };
  add(node);
  return all;
}

/**
 * Makes a function that yields the nodes that match, in start order. It looks only at those that matched last time or have
 * been written since, so make it once and keep it.
 */
export function finderOf(matches: (node: Node) => boolean): (tree: Shape) => Iterable<Node> {
  const hasMatch: NodeTest = ({ nodes }, node) => matches(node) || nodes.someChild(node.spec.path, hasMatch);
  function* find(tree: Shape, path: string): Generator<Node> {
    const { nodes } = tree;
    const node = nodeAt(tree, path);
    if (matches(node)) yield node;
    for (let at = nodes.nextChild(path, hasMatch); at >= 0; at = nodes.nextChild(path, hasMatch, at))
      yield* find(tree, childAt(node, at));
  }
  return (tree) => (tree.nodes.has(TOP) ? find(tree, TOP) : []);
}

export function childAt({ spec, children }: Node, index: number): string {
  const path = children[index];
  if (path === undefined) throw new Error(`"${spec.path}" has no child at index ${index}`);
  return path;
}

/** Nearest first. */
export function ancestorsOf(tree: Tree, node: Node): Node[] {
  if (node.parent === null) return [];
  const parent = nodeAt(tree, node.parent);
  return [parent, ...ancestorsOf(tree, parent)];
}

/** Follows a chain of supervisors that gave up down to the process whose failure began it. */
export function originOf(failure: Failure): Failure {
  return failure.fault.kind === "gave_up" ? originOf(failure.fault.because) : failure;
}
