import { ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { until } from "./until.ts";

/** Such as ["parked web"], worst first. */
export async function problemsOf(project, path = "") {
  const { problems } = await project.supervisor.listProblems({ path });
  return problems.map((problem) => `${ProblemKind[problem.kind].toLowerCase()} ${problem.path}`);
}

export function untilProblems(project, wanted) {
  return until(`the problems are ${JSON.stringify(wanted)}`, async () => {
    const found = await problemsOf(project);
    if (found.join() !== wanted.join()) throw new Error(`They are ${JSON.stringify(found)}`);
    return true;
  });
}
