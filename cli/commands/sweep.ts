import type { Command } from "commander";
import {
  HeartbeatService,
  Level,
  type ListVerdictsResponse,
  ListVerdictsResponseSchema,
  ProcessClass,
  type ProcessVerdict,
  type Tally,
  VerdictStatus,
} from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";
import { allPages } from "../../lib/client/paging.ts";
import { withConnection } from "../connection.ts";
import { CommandError } from "../exit.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { renderProblems } from "../output/problems.ts";
import { type Cell, type Column, table } from "../output/table.ts";
import { print, printJson, type Style } from "../output/terminal.ts";
import { readProblems } from "./check.ts";

type Found = Pick<ListVerdictsResponse, "verdicts" | "gaps" | "sweep">;

const CLASSES = [ProcessClass.ONGOING, ProcessClass.SCHEDULED, ProcessClass.TRIGGERED, ProcessClass.EMBEDDED];
const STATUSES = [VerdictStatus.OK, VerdictStatus.IDLE, VerdictStatus.WARNING, VerdictStatus.FAILING];
const ALARMS: Readonly<Partial<Record<VerdictStatus, Style>>> = {
  [VerdictStatus.WARNING]: "yellow",
  [VerdictStatus.FAILING]: "red",
};

function renderTallies(tallies: readonly Tally[]): string {
  const columns = STATUSES.map((status): Column => ({ title: VerdictStatus[status], align: "right" }));
  const rows = CLASSES.map((processClass) => [
    ProcessClass[processClass].toLowerCase(),
    ...STATUSES.map((status): Cell => {
      const tally = tallies.find((each) => each.processClass === processClass && each.status === status);
      return { text: String(tally?.count ?? 0), style: tally ? ALARMS[status] : "dim" };
    }),
  ]);
  return table(["CLASS", ...columns], rows);
}

function renderVerdicts(verdicts: readonly ProcessVerdict[]): string {
  const rows = verdicts.map(({ path, component, processClass, status, level, owner, reason }): Cell[] => [
    component ? `${path} > ${component.name}` : path,
    (ProcessClass[processClass] ?? "").toLowerCase(),
    { text: (VerdictStatus[status] ?? "").toLowerCase(), style: ALARMS[status] },
    level === Level.UNSPECIFIED ? "" : (Level[level] ?? ""),
    owner,
    reason,
  ]);
  return table(["PATH", "CLASS", "VERDICT", "HEARTBEAT", "OWNER", "BECAUSE"], rows);
}

function render(
  { verdicts, sweep }: Found,
  problems: Parameters<typeof renderProblems>[0],
  isWhole: boolean,
  listsAll: boolean,
): string {
  const shown = listsAll ? verdicts : verdicts.filter(({ status }) => ALARMS[status]);
  const sections = [
    isWhole && renderTallies(sweep?.tallies ?? []),
    shown.length > 0 && renderVerdicts(shown),
    problems.length > 0 && renderProblems(problems),
    shown.length + problems.length === 0 && "Nothing is amiss. --all lists every verdict.",
  ];
  return sections.filter(Boolean).join("\n\n");
}

export function sweepCommand(program: Command): void {
  const command = program
    .command("sweep")
    .description("check every process now, and show what is wrong or unwatched")
    .argument("[path]", "list every verdict of this child or subtree, and no other")
    .option("--all", "list the good verdicts too");
  withClientOptions(command).action((path: string | undefined, options: ClientOptions & { all?: boolean }) =>
    withConnection(options, async (connection) => {
      const client = await connection.client("heartbeat-collector", HeartbeatService);
      await client.sweep({});
      const pages = await allPages((pageToken) => client.listVerdicts({ path, pageToken }));
      const found = {
        verdicts: pages.flatMap((page) => page.verdicts),
        gaps: pages.flatMap((page) => page.gaps),
        sweep: pages[0].sweep,
      };
      if (found.verdicts.length + found.gaps.length === 0)
        throw new CommandError(
          `there is no process or job at "${path}"; \`heartwood sweep --all\` lists them`,
        );
      if (options.json) printJson(ListVerdictsResponseSchema, found);
      else
        print(
          render(
            found,
            await readProblems(connection, path),
            path === undefined,
            path !== undefined || Boolean(options.all),
          ),
        );
    }),
  );
}
