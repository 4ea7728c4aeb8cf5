// Problems as the API shows them: as a list, and as the mark that they leave on the rows of the tree.

import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  ProblemKind,
  type ProblemSchema,
  Severity,
} from "../../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { ChildKind, ChildState, Health, Role } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { capitals } from "../../../lib/rpc/enums.ts";
import { type PageRequest, pageOf } from "../../../lib/rpc/paging.ts";
import { clip } from "../../../lib/tasks/limits.ts";
import { concerns, type Problem, SEVERITIES, worstByPath } from "../problems/core/problem.ts";
import { type Row, type Rows, UNTIMED } from "./children.ts";

const MAX_TEXT_CHARACTERS = 1000;
const FIRST_PAGE: PageRequest = { pageSize: 0, pageToken: "" };

function severityOf({ kind }: Problem): Severity {
  return Severity[capitals(SEVERITIES[kind])];
}

export function problemPage(
  rows: Rows,
  all: readonly Problem[],
  scope: string,
  request = FIRST_PAGE,
): { problems: MessageInitShape<typeof ProblemSchema>[]; nextPageToken: string } {
  const { items, nextPageToken } = pageOf(
    all.filter((problem) => concerns(problem, scope)),
    request,
  );
  const problems = items.map((problem) => ({
    path: problem.path,
    kind: ProblemKind[capitals(problem.kind)],
    text: clip(problem.text, MAX_TEXT_CHARACTERS),
    severity: severityOf(problem),
    owner: rows.ownerAt(problem.path),
  }));
  return { problems, nextPageToken };
}

/** Returns what marks a row with the worst of the problems at or under it, or says that one of them hides its health. */
export function markerOf(problems: readonly Problem[]): (row: Row) => Row {
  const found = worstByPath(problems);
  const untimed = new Set(problems.flatMap((problem) => problem.untimed ?? []));
  return (row) => {
    const { worst, count = 0 } = found.get(row.path ?? "") ?? {};
    if (!worst) {
      const isHidden = row.health === Health.HEALTHY && untimed.has(row.path ?? "");
      return isHidden ? { ...row, health: UNTIMED.health, detail: row.detail || UNTIMED.detail } : row;
    }
    const marked = { ...row, severity: severityOf(worst) };
    const isUp = row.state === ChildState.RUNNING || row.state === ChildState.STARTING;
    if (!isUp && row.role !== Role.JOB) return marked;
    const subject = worst.path === row.path ? "" : `${worst.path}: `;
    const summary = `${subject}${worst.kind.replaceAll("_", " ")}${count > 1 ? `, and ${count - 1} more` : ""}`;
    const hasFailed = row.kind !== ChildKind.PROCESS && (worst.kind === "parked" || worst.kind === "failed");
    if (hasFailed) return { ...marked, state: ChildState.FAILED, detail: summary };
    return { ...marked, health: Health.DEGRADED, detail: row.detail || summary };
  };
}
