import type { ListChildrenResponse } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { allPages } from "../../../lib/client/paging.ts";
import { childrenTable } from "../../output/children.ts";
import { renderMutes } from "../../output/on-call.ts";
import { renderProblems } from "../../output/problems.ts";
import type { Supervisor } from "../../supervisor.ts";

export type Tree = Pick<ListChildrenResponse, "children" | "warnings" | "problems" | "mutes">;

export async function readTree(supervisor: Supervisor, path: string | undefined): Promise<Tree> {
  const pages = await allPages((pageToken) =>
    supervisor.listChildren({ path, pageToken, withProblems: true }),
  );
  const [{ warnings, problems, mutes }] = pages;
  return { children: pages.flatMap((page) => page.children), warnings, problems, mutes };
}

export function renderTree({ children, problems, mutes }: Tree): string {
  return [
    childrenTable(children),
    ...(mutes.length > 0 ? [renderMutes(mutes)] : []),
    ...(problems.length > 0 ? [renderProblems(problems)] : []),
  ].join("\n\n");
}
