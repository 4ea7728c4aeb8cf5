import type { Command } from "commander";
import {
  ListProblemsResponseSchema,
  type Problem,
  ProblemKind,
  Severity,
} from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { allItems } from "../../lib/client/paging.ts";
import { isNoAnswer } from "../../lib/rpc/errors.ts";
import { type Connection, withConnection } from "../connection.ts";
import { EXIT } from "../exit.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { renderProblems } from "../output/problems.ts";
import { print, printJson } from "../output/terminal.ts";

/** A supervisor that holds its state folder and does not answer is a problem, and the only one that can be known. */
export async function readProblems(
  connection: Connection,
  path: string | undefined,
): Promise<Omit<Problem, "$typeName">[]> {
  try {
    return await connection.read("supervisor", SupervisorService, (supervisor) =>
      allItems("problems", (pageToken) => supervisor.listProblems({ path, pageToken })),
    );
  } catch (error) {
    if (!isNoAnswer(error)) throw error;
    const text = `system/supervisor does not answer (${error.message}), so nothing else is known; launcher.log in the state folder may say why`;
    return [
      {
        path: "system/supervisor",
        kind: ProblemKind.SERVICE_DOWN,
        severity: Severity.FAILING,
        text,
        owner: "",
      },
    ];
  }
}

export function checkCommand(program: Command): void {
  const command = program
    .command("check")
    .description("list what is wrong now, worst first; exit 1 if anything is")
    .argument("[path]", "only this child or subtree");
  withClientOptions(command).action((path: string | undefined, options: ClientOptions) =>
    withConnection(options, async (connection) => {
      const problems = await readProblems(connection, path);
      if (options.json) printJson(ListProblemsResponseSchema, { problems });
      else print(problems.length > 0 ? renderProblems(problems) : "Nothing is wrong.");
      if (problems.length > 0) process.exitCode = EXIT.failed;
    }),
  );
}
