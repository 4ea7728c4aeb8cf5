import type { Command } from "commander";
import { ChildState } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { nameOfConfig } from "../../locate.ts";
import { stateCell } from "../../output/children.ts";
import { type Cell, table } from "../../output/table.ts";
import { inertJson, print, type Style } from "../../output/terminal.ts";
import { type Listed, surveyInstances } from "./survey.ts";

const CHILDREN_SHOWN = 30;
const STYLES: Readonly<Record<Listed["state"], Style>> = {
  running: "green",
  stopped: "dim",
  killed: "red",
  unknown: "red",
};

function rowsOf(instance: Listed, sharesConfig: boolean): Cell[][] {
  const {
    configFile,
    overlayFiles: overlays,
    stateDir,
    own,
    state,
    url,
    problems,
    detail,
    children,
  } = instance;
  const notes = [
    url,
    problems > 0 && `${problems} ${problems === 1 ? "problem" : "problems"}`,
    sharesConfig && `in ${stateDir}`,
    state !== "stopped" && detail,
  ];
  // What has a problem is never among those that are left out first.
  const shown = new Set(
    children.toSorted((a, b) => Number(!a.severity) - Number(!b.severity)).slice(0, CHILDREN_SHOWN),
  );
  return [
    [
      { text: own ? "Your own instance (--own)" : nameOfConfig({ configFile, overlays }), style: "bold" },
      { text: state, style: problems > 0 ? "yellow" : STYLES[state] },
      "",
      notes.filter(Boolean).join(", "),
    ],
    ...children
      .filter((child) => shown.has(child))
      .map((child): Cell[] => [
        `  ${child.path}`,
        child.state === ChildState.UNSPECIFIED ? "unknown" : stateCell(child),
        child.pid ? String(child.pid) : "",
        { text: child.detail ?? "", style: "dim" },
      ]),
    ...(children.length > shown.size ? [[`  and ${children.length - shown.size} more`]] : []),
  ];
}

function jsonOf({ children, ...instance }: Listed): object {
  return {
    ...instance,
    children: children.map(({ path, state, pid = 0, detail = "" }) => ({
      path,
      state: `CHILD_STATE_${ChildState[state]}`,
      pid,
      detail,
    })),
  };
}

export function lsCommand(program: Command): void {
  program
    .command("ls")
    .description("list every instance of yours on this machine, running or not, with its children")
    .option("--json", "print them as JSON")
    .action(async ({ json }: { json?: boolean }) => {
      const instances = await surveyInstances();
      if (json) return print(inertJson(JSON.stringify({ instances: instances.map(jsonOf) }, null, 2)));
      if (instances.length === 0)
        return print("You have no instances. `heartwood add NAME -- COMMAND` or `heartwood up` starts one.");
      const rows = instances.flatMap((instance) =>
        rowsOf(
          instance,
          instances.some((other) => other !== instance && other.configFile === instance.configFile),
        ),
      );
      print(table(["INSTANCE", "STATE", { title: "PID", align: "right", spare: 1 }, ""], rows));
    });
}
