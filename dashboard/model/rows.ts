// The rows of the tree's view: summed, filtered, sorted and folded.
import { type Problem, ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { type Child, ChildKind, ChildState, Role } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { groupBy } from "../../lib/group-by.ts";
import { wordsOf } from "../../lib/wording.ts";
import { childStatus, type Status } from "./status.ts";
import { isProcess, type Tree } from "./tree.ts";

/** A larger set of replicas is folded until it is opened, or has a problem. */
const UNFOLDED_REPLICAS = 10;

export interface Row {
  readonly child: Child;
  readonly status: Status;
  readonly depth: number;
  /** Undefined when nothing is under it. */
  readonly expanded?: boolean;
  /** These are sums over all that is at and under it. */
  readonly processes: number;
  readonly problems: number;
  readonly restarts: number;
  readonly cpuPercent: number;
  readonly memoryBytes: number;
}

type Branch = Omit<Row, "depth" | "expanded"> & { readonly under: Branch[]; readonly matches: boolean };

/** Each orders the children of one parent. Those that it does not tell apart stay in start order. */
export const SORTS = {
  state: (a, b) => b.child.severity - a.child.severity,
  start: () => 0,
  restarts: (a, b) => b.restarts - a.restarts,
  cpu: (a, b) => b.cpuPercent - a.cpuPercent,
  memory: (a, b) => b.memoryBytes - a.memoryBytes,
} satisfies Record<string, (a: Branch, b: Branch) => number>;

export type Sort = keyof typeof SORTS;

export interface Arrangement {
  /** Words that must each be in a child's path, state, owner or problems. */
  readonly filter: string;
  readonly sort: Sort;
  /** What has been opened or folded by hand. A filter looks inside what is folded. */
  readonly opened: ReadonlyMap<string, boolean>;
}

export function rowsOf(
  tree: Tree,
  problems: readonly Problem[],
  { filter, sort, opened }: Arrangement,
): Row[] {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  const problemsAt = groupBy(problems, ({ path }) => path);
  const children = [...tree.values()].map(({ child }) => child);
  // Heartwood's own services start first, and are of least interest.
  children.sort((a, b) => Number(a.role === Role.SERVICES) - Number(b.role === Role.SERVICES));
  const childrenOf = groupBy(children, ({ parent }) => (tree.has(parent) ? parent : ""));

  const branchOf = (child: Child): Branch => {
    const under = (childrenOf.get(child.path) ?? []).map(branchOf).sort(SORTS[sort]);
    const own = problemsAt.get(child.path) ?? [];
    const status = childStatus(child, own[0]);
    const sum = (start: number, read: (branch: Branch) => number): number =>
      under.reduce((total, branch) => total + read(branch), start);
    const kinds = own.map(({ kind }) => wordsOf(ProblemKind, kind));
    const text = [child.path, status.label, wordsOf(ChildState, child.state), child.owner, ...kinds].join(
      " ",
    );
    return {
      child,
      status,
      under,
      matches:
        words.every((word) => text.toLowerCase().includes(word)) || under.some(({ matches }) => matches),
      processes: sum(Number(isProcess(child)), (branch) => branch.processes),
      problems: sum(own.length, (branch) => branch.problems),
      restarts: sum(child.restarts, (branch) => branch.restarts),
      cpuPercent: sum(child.cpuPercent, (branch) => branch.cpuPercent),
      memoryBytes: sum(Number(child.memoryBytes), (branch) => branch.memoryBytes),
    };
  };
  const flatten = ({ under, matches, ...row }: Branch, depth: number): Row[] => {
    if (!matches) return [];
    const isCrowd =
      row.child.kind === ChildKind.REPLICAS && under.length > UNFOLDED_REPLICAS && row.problems === 0;
    const isOpen = words.length > 0 || (opened.get(row.child.path) ?? !isCrowd);
    const below = isOpen ? under.flatMap((branch) => flatten(branch, depth + 1)) : [];
    return [{ ...row, depth, expanded: under.length > 0 ? isOpen : undefined }, ...below];
  };
  return (childrenOf.get("") ?? [])
    .map(branchOf)
    .sort(SORTS[sort])
    .flatMap((branch) => flatten(branch, 0));
}
