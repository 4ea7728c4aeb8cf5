import type { Command } from "commander";
import {
  type Incident,
  IncidentState,
  ListIncidentsResponseSchema,
  ResolvedBy,
  RestartService,
} from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { allPages } from "../../lib/client/paging.ts";
import { excerptOf } from "../../lib/excerpt.ts";
import { RpcError } from "../../lib/rpc/errors.ts";
import { Connection } from "../connection.ts";
import { type ClientOptions, withClientOptions } from "../options.ts";
import { incidentNotes, kindName } from "../output/on-call.ts";
import { type Column, table } from "../output/table.ts";
import { inert, paint, print, printJson, quoted } from "../output/terminal.ts";
import { toTheSecond } from "../output/time.ts";
import { type Source, withSource } from "../source.ts";
import { supervisorOf } from "../supervisor.ts";

/** More would bury the open ones. */
const RESOLVED_SHOWN = 10;
const LINES_SHOWN = 5;

const COLUMNS: readonly Column[] = [
  { title: "PATH" },
  { title: "KIND" },
  { title: "COUNT", align: "right" },
  { title: "OPENED" },
  { title: "RESOLVED" },
  { title: "BY" },
  { title: "BECAUSE" },
];

function renderOpen(incident: Incident): string {
  const { path, count, owner, cause, lastLines, openTime } = incident;
  const facts = [
    `since ${toTheSecond(openTime)}`,
    `count ${count}`,
    ...(owner ? [`owner ${inert(owner)}`] : []),
  ];
  return [
    `${paint("bold", inert(path))}  ${paint("red", kindName(incident))}  ${facts.join(", ")}`,
    `  ${inert(cause)}`,
    ...quoted(excerptOf(lastLines, LINES_SHOWN)),
    ...incidentNotes(incident).map((note) => `  ${note}`),
  ].join("\n");
}

export function renderIncidents(source: Source, incidents: readonly Incident[]): string {
  const none =
    source instanceof Connection ? "No incident is open." : "No incident was open when Heartwood last ran.";
  const open = incidents.filter(({ state }) => state === IncidentState.OPEN);
  const resolved = incidents.filter(({ state }) => state === IncidentState.RESOLVED);
  const sections = open.length > 0 ? open.map(renderOpen) : [none];
  const rows = resolved
    .slice(0, RESOLVED_SHOWN)
    .map((incident) => [
      incident.path,
      kindName(incident),
      String(incident.count),
      toTheSecond(incident.openTime),
      toTheSecond(incident.resolveTime),
      incident.resolvedBy ? (ResolvedBy[incident.resolvedBy] ?? "").toLowerCase() : "",
      incident.resolution,
    ]);
  if (rows.length > 0) sections.push(table(COLUMNS, rows));
  if (resolved.length > rows.length)
    sections.push(`${resolved.length - rows.length} more were resolved earlier; --json lists them.`);
  return sections.join("\n\n");
}

/** A misspelt path has no incidents either. A supervisor that is away cannot tell, which is no failure. */
export async function checkPath(source: Source, path: string): Promise<void> {
  if (!(source instanceof Connection)) return source.checkPath(path);
  try {
    await (await supervisorOf(source)).listChildren({ path, pageSize: 1 });
  } catch (error) {
    if (error instanceof RpcError && error.reason === "NO_SUCH_CHILD") throw error;
  }
}

export async function readIncidents(
  source: Source,
  path: string | undefined,
  onlyOpen: boolean,
): Promise<{ incidents: Incident[]; warnings: string[] }> {
  const client = await source.client("restart-manager", RestartService);
  const state = onlyOpen ? IncidentState.OPEN : IncidentState.UNSPECIFIED;
  const pages = await allPages((pageToken) => client.listIncidents({ path, state, pageToken }));
  const incidents = pages.flatMap((page) => page.incidents);
  if (path !== undefined && incidents.length === 0) await checkPath(source, path);
  return { incidents, warnings: pages[0].warnings };
}

export function incidentsCommand(program: Command): void {
  const command = program
    .command("incidents")
    .description("show the lasting failures, and those that were lately resolved")
    .argument("[path]", "only this child or subtree")
    .option("--open", "leave out the resolved ones");
  withClientOptions(command).action((path: string | undefined, options: ClientOptions & { open?: boolean }) =>
    withSource(options, async (source) => {
      const { incidents, warnings } = await readIncidents(source, path, options.open ?? false);
      const notices = source instanceof Connection ? [] : [source.notice];
      if (options.json)
        return printJson(ListIncidentsResponseSchema, { incidents, warnings: [...notices, ...warnings] });
      print(renderIncidents(source, incidents));
      for (const warning of warnings) print(paint("yellow", `Warning: ${inert(warning)}`));
    }),
  );
}
