import type { Command } from "commander";
import {
  type ListSinksResponse,
  ListSinksResponseSchema,
  RestartService,
  type SinkTest,
  SinkType,
  TestSinksResponseSchema,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { withConnection } from "../connection.ts";
import { EXIT } from "../exit.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { type Cell, table } from "../output/table.ts";
import { inert, paint, print, printJson } from "../output/terminal.ts";
import { toTheSecond } from "../output/time.ts";

/** A command may take 5 minutes, and its test may first have to wait for a delivery that takes as long. */
const TEST_DEADLINE_MS = 660_000;
const NO_SINKS = "There is no sink, so nobody is told of an incident. Add one under incidents.sinks.";

function nameCells({ index, type }: { index: number; type: SinkType }): Cell[] {
  return [
    String(index),
    type === SinkType.UNSPECIFIED ? "unknown" : (SinkType[type] ?? "unknown").toLowerCase(),
  ];
}

function renderSinks({ sinks }: ListSinksResponse): string {
  if (sinks.length === 0) return NO_SINKS;
  const rows = sinks.map((sink): Cell[] => {
    const { owners, waiting, lastDeliveryTime, problem } = sink;
    const well: Cell = lastDeliveryTime ? { text: "ok", style: "green" } : "not used yet";
    return [
      ...nameCells(sink),
      owners.join(", ") || "all",
      String(waiting),
      toTheSecond(lastDeliveryTime),
      problem ? { text: `failing: ${problem}`, style: "red" } : well,
    ];
  });
  return table(["SINK", "TYPE", "OWNERS", { title: "WAITING", align: "right" }, "DELIVERED", "STATE"], rows);
}

function renderTests(results: readonly SinkTest[]): string {
  if (results.length === 0) return NO_SINKS;
  const rows = results.map((result): Cell[] => [
    ...nameCells(result),
    result.problem
      ? { text: `failed: ${result.problem}`, style: "red" }
      : { text: "delivered", style: "green" },
  ]);
  return table(["SINK", "TYPE", "TEST"], rows);
}

export function sinksCommand(program: Command): void {
  const command = program
    .command("sinks")
    .description("show where incidents are sent, and whether they arrive")
    .option("--test", "send each sink a test message, and exit 1 unless all take it");
  withClientOptions(command).action((options: ClientOptions & { test?: boolean }) =>
    withConnection(options, async (connection) => {
      const client = await connection.client("restart-manager", RestartService);
      // This also keeps a test from waiting for minutes on a supervisor that is away.
      const listed = await client.listSinks({ wait: true });
      if (options.test) {
        const { results } = await client.testSinks({}, { deadlineMs: TEST_DEADLINE_MS });
        if (options.json) printJson(TestSinksResponseSchema, { results });
        else print(renderTests(results));
        if (results.length === 0 || results.some(({ problem }) => problem)) process.exitCode = EXIT.failed;
      } else if (options.json) printJson(ListSinksResponseSchema, listed);
      else {
        print(renderSinks(listed));
        if (listed.storeProblem) print(paint("yellow", `Warning: ${inert(listed.storeProblem)}`));
      }
    }),
  );
}
