// The troubles that have to be polled for, because they consist of something going on for too long.

import { formatDuration } from "../../../lib/config/units.ts";
import { DirectAlert } from "../../../lib/incidents/direct.ts";
import type { ServiceName } from "../../../lib/instance/endpoints.ts";
import type { Service } from "../../../lib/service/service.ts";
import { readLosses } from "../../../lib/storage/losses.ts";
import type { AppliedConfig } from "../config/applied-config.ts";
import { SYSTEM_SERVICES } from "../config/recipes.ts";
import type { Runner } from "../runs/runner.ts";
import type { TreeReader } from "../state/driver.ts";
import type { Journal } from "../state/journal.ts";
import type { Followers } from "../tokens/followers.ts";
import { SUPERVISOR_PATH } from "../tree/scope.ts";
import { COLLECTOR, describeOverdue, lossApart } from "./core/rules.ts";
import { STREAK_KINDS } from "./core/streaks.ts";
import { treeProblems } from "./core/tree.ts";
import { byPerson, byRecovery, FLAPPING } from "./core/troubles.ts";
import type { LocalFacts } from "./facts.ts";
import type { Troubles } from "./troubles.ts";

const TICKS_PER_TREE_SCAN = 10;
/** How long a service must be down to be a trouble. A restart or a brief network fault takes less. */
const SERVICE_DOWN_MS = 20_000;
/** How long writes must succeed before a full disk counts as over. A nearly full one fills and frees as logs rotate. */
const STORAGE_CALM_MS = 5000;

/** The problems whose trouble has the same name. That of any other is `blocked`. */
const KEPT_KINDS = ["roll_halted", "not_accepting", "replacement_failed", ...STREAK_KINDS] as const;

interface LastingDeps {
  readonly service: Service;
  readonly driver: TreeReader;
  readonly applied: AppliedConfig;
  readonly journal: Journal;
  readonly runner: Runner;
  readonly facts: LocalFacts;
  readonly troubles: Troubles;
  readonly followers: Followers;
}

export class LastingTroubles {
  readonly #deps: LastingDeps;
  /** Sends the alert that the restart-manager is down, which that service cannot send itself. */
  readonly #direct: DirectAlert;
  readonly #downSinceMs = new Map<ServiceName, number>();
  #storageFailedAtMs: number;
  #overdueSinceMs: number | undefined;
  #ticks = 0;

  constructor(deps: LastingDeps) {
    this.#deps = deps;
    this.#direct = new DirectAlert(
      "system/restart-manager",
      () => deps.applied.config,
      (request, signal) => deps.runner.commands.runWithInput(request, signal),
      deps.service.signal,
    );
    this.#storageFailedAtMs = deps.driver.clock.nowMs();
  }

  /** Whether nothing is wrong or changing, as far as is known without a look at the disk. */
  get isCalm(): boolean {
    const { facts, service, troubles } = this.#deps;
    if (service.endpoints.peers || this.#downSinceMs.size > 0 || !troubles.isQuiet) return false;
    return facts.isSteady && this.#overdueSinceMs === undefined && !facts.hasFailedWrite;
  }

  /** Call it at each tick, or every few seconds while `isCalm`. */
  tick(): void {
    const nowMs = this.#deps.driver.clock.nowMs();
    this.#checkStorage(nowMs);
    this.#checkLosses(SUPERVISOR_PATH, readLosses(this.#deps.service.folder.path));
    for (const [name, losses] of this.#deps.followers.losses)
      this.#checkLosses(
        `system/${name}`,
        losses.map((note) => lossApart(name, note)),
      );
    for (const name of SYSTEM_SERVICES) this.#checkService(name, nowMs);
    this.#checkHeartbeats(nowMs);
    if (++this.#ticks % TICKS_PER_TREE_SCAN !== 0) return;
    const { facts, troubles } = this.#deps;
    if (!facts.isSteady || !troubles.isQuiet) this.#scanTree();
    if (process.uptime() * 1000 >= FLAPPING.calmMs)
      troubles.resolve(SUPERVISOR_PATH, "flapping", byRecovery("it has stayed up"));
  }

  #scanTree(): void {
    const { runner, troubles } = this.#deps;
    const facts = this.#deps.facts.ofTree();
    for (const path of [...facts.histories.keys()])
      if (facts.tree.nodes.get(path)?.phase.kind === "running" && !facts.runAt(path).socketFault)
        troubles.resolve(path, "not_accepting", byRecovery("no connection is waiting any more"));
    for (const { path, kind, text, needsIncident } of treeProblems(facts)) {
      if (!needsIncident) continue;
      const ownKind = KEPT_KINDS.find((each) => each === kind);
      troubles.keepOpen(path, ownKind ?? "blocked", text, runner.at(path)?.run.streams.lastLines);
    }
  }

  #checkStorage(nowMs: number): void {
    const { troubles } = this.#deps;
    const [problem] = this.#deps.facts.storageProblems();
    if (problem !== undefined) {
      this.#storageFailedAtMs = nowMs;
      troubles.keepOpen(SUPERVISOR_PATH, "disk_full", problem);
    } else if (nowMs - this.#storageFailedAtMs >= STORAGE_CALM_MS) {
      troubles.resolve(SUPERVISOR_PATH, "disk_full", byRecovery("everything is being stored again"));
    }
  }

  /** A service that is down has an incident of its own, which explains the silence. */
  #checkHeartbeats(nowMs: number): void {
    const { facts, troubles } = this.#deps;
    const paths = facts.heartbeats.overduePaths;
    const isOverdue = paths.length > 0 && !this.#downSinceMs.has("gateway");
    this.#overdueSinceMs = isOverdue ? (this.#overdueSinceMs ?? nowMs) : undefined;
    if (nowMs - (this.#overdueSinceMs ?? nowMs) >= SERVICE_DOWN_MS)
      troubles.keepOpen(COLLECTOR, "heartbeats_overdue", describeOverdue(paths));
    else if (paths.length === 0 && troubles.histories.has(COLLECTOR) && facts.heartbeats.hasHeardAll)
      troubles.resolve(COLLECTOR, "heartbeats_overdue", byRecovery("every child is heard again"));
  }

  #checkLosses(path: string, losses: readonly string[]): void {
    const { troubles } = this.#deps;
    const latest = losses.at(-1);
    if (latest === undefined) troubles.resolve(path, "state_lost", byPerson("its note was deleted"));
    else troubles.keepOpen(path, "state_lost", latest, losses.slice(0, -1), latest);
  }

  #checkService(name: ServiceName, nowMs: number): void {
    const { driver, journal, service, troubles } = this.#deps;
    const path = `system/${name}`;
    const { reachability } = service.peer(name);
    const isUp = service.endpoints.peers
      ? reachability.isAnswering
      : driver.tree.nodes.get(path)?.phase.kind === "running";
    if (isUp) this.#downSinceMs.delete(name);
    else if (!this.#downSinceMs.has(name)) this.#downSinceMs.set(name, nowMs);
    const direct = name === "restart-manager" ? this.#direct : undefined;
    if (isUp) {
      troubles.resolve(path, "service_down", byRecovery("it answers again"));
      direct?.resolve("it answers again");
    }
    if (nowMs - (this.#downSinceMs.get(name) ?? nowMs) < SERVICE_DOWN_MS) return;
    const failure = journal.about(path, null, 10).find(({ kind }) => kind === "failed");
    const how = failure ? `it ${failure.message}` : (reachability.problem ?? "it has not started");
    const cause = `${path} has been down for ${formatDuration(SERVICE_DOWN_MS)}: ${how}`;
    if (direct) direct.open(cause);
    else troubles.keepOpen(path, "service_down", cause, failure?.lastLines);
  }
}
