// SyncChildren. All callers share one copy of the tree, in which each row has the revision of its last change.

import { randomUUID } from "node:crypto";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { SupervisorService } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { coalesce } from "../../../lib/async/coalesce.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { MAX_PAGE_SIZE } from "../../../lib/rpc/paging.ts";
import type { Problem } from "../problems/core/problem.ts";
import type { Problems } from "../problems/problems.ts";
import type { Runner } from "../runs/runner.ts";
import type { UsageMeter } from "../runs/usage.ts";
import type { TreeReader } from "../state/driver.ts";
import { TOP, type Tree } from "../tree/model.ts";
import type { Row, Rows } from "./children.ts";
import { markerOf, problemPage } from "./problems.ts";

/** While the tree takes no step, one look serves every caller for this long. */
const SHARED_MS = 1000;
/** Measuring is most of what a look costs, so in a large tree each family is measured less often. */
const MS_PER_MEASUREMENT = 20;

export interface SyncDeps {
  readonly driver: TreeReader;
  readonly runner: Runner;
  readonly usage: UsageMeter;
  readonly problems: Problems;
  readonly rows: Rows;
}

interface Revised<T> {
  readonly value: T;
  /** What is compared to find a change. */
  readonly digest: string;
  readonly revision: number;
}

interface Snapshot {
  readonly tree: Tree;
  readonly atMs: number;
  readonly wallMs: number;
  /** In tree order. */
  readonly rows: ReadonlyMap<string, Revised<{ child: Row; nextPath: string }>>;
  readonly problems: Revised<readonly Problem[]>;
  readonly revision: number;
}

/** Leaves out what moves with the clock alone. */
function digestOf({ uptime, nextAttemptTime, ...rest }: Row, nextPath: string): string {
  const facts = [rest, Boolean(uptime), Boolean(nextAttemptTime), nextPath];
  return JSON.stringify(facts, (_, value: unknown) => (typeof value === "bigint" ? String(value) : value));
}

async function takeSnapshot(deps: SyncDeps, last?: Snapshot): Promise<Snapshot> {
  const found = await deps.problems.find();
  deps.usage.sample(Math.max(SHARED_MS, MS_PER_MEASUREMENT * deps.runner.runs.size));
  let revision = last?.revision ?? 0;
  const revise = <T>(value: T, digest: string, before?: Revised<T>): Revised<T> => ({
    value,
    digest,
    revision: before?.digest === digest ? before.revision : ++revision,
  });
  const children = deps.rows.make(deps.rows.listAt(TOP, { replicaSets: true })).map(markerOf(found));
  const rows = new Map(
    children.map((child, index) => {
      const [path, nextPath] = [child.path ?? "", children[index + 1]?.path ?? ""];
      return [path, revise({ child, nextPath }, digestOf(child, nextPath), last?.rows.get(path))];
    }),
  );
  const digest = JSON.stringify([
    found,
    problemPage(deps.rows, found, TOP).problems.map(({ owner }) => owner),
  ]);
  const problems = revise<readonly Problem[]>(found, digest, last?.problems);
  const { tree, clock } = deps.driver;
  return { tree, atMs: clock.nowMs(), wallMs: Date.now(), rows, problems, revision };
}

export function syncHandler(deps: SyncDeps): Handlers<typeof SupervisorService>["syncChildren"] {
  // A revision means nothing to another supervisor.
  const prefix = `${randomUUID()}.`;
  let last: Snapshot | undefined;
  const look = coalesce(async (): Promise<Snapshot | { failure: unknown }> => {
    const { tree, clock } = deps.driver;
    try {
      if (last?.tree !== tree || clock.nowMs() - last.atMs >= SHARED_MS)
        last = await takeSnapshot(deps, last);
      return last;
    } catch (failure) {
      return { failure };
    }
  });

  return async ({ cursor }) => {
    const [, known = "0", unfinished] = (cursor.startsWith(prefix) && /\.(\d+)(\+)?$/.exec(cursor)) || [];
    const after = Number(known);
    // A caller that is catching up gets no new changes to chase.
    const snapshot = unfinished && last ? last : await look();
    if ("failure" in snapshot) throw snapshot.failure;
    const { rows, problems } = snapshot;
    const changed = [...rows.values()]
      .filter(({ revision }) => revision > after)
      .sort((a, b) => a.revision - b.revision);
    const page = changed.slice(0, MAX_PAGE_SIZE);
    const more = page.length < changed.length;
    return {
      children: page.map(({ value }) => value),
      firstPath: rows.keys().next().value,
      cursor: prefix + (more ? `${page.at(-1)?.revision}+` : snapshot.revision),
      more,
      problems: problems.revision > after ? problemPage(deps.rows, problems.value, TOP) : undefined,
      time: timestampFromMs(snapshot.wallMs),
    };
  };
}
