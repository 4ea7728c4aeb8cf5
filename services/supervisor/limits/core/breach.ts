import { formatSize } from "../../../../lib/config/units.ts";
import type { Resource } from "../../../../lib/os/confinement.ts";
import type { Breach, BreachResponse } from "../../state/core/entry.ts";

export function endsRun({ response }: Breach): boolean {
  return response === "restart" || response === "kill" || response === "out_of_memory";
}

const AMOUNTS: Readonly<Record<Resource, (amount: number) => string>> = {
  memory: (bytes) => formatSize(bytes),
  cpu: (percent) => `${Number(percent.toFixed(1))}%`,
  handles: String,
  processes: String,
};

const USES: Readonly<Record<Resource, (amount: string) => string>> = {
  memory: (amount) => `used ${amount} of memory`,
  cpu: (amount) => `kept using ${amount} of a core`,
  handles: (amount) => `had ${amount} handles open`,
  processes: (amount) => `had ${amount} ${amount === "1" ? "process" : "processes"}`,
};

const RESPONSES: Readonly<Record<BreachResponse, string>> = {
  warn: "is over",
  hold: "is being held to",
  refuse: "was not started because of",
  restart: "was stopped for going over",
  kill: "was killed for going over",
  out_of_memory: "was killed by the system, out of memory at",
};

/** Follows the child's name: "was killed for going over its limit of 100 MB: it used 131 MB of memory". */
export function describeBreach({ resource, scope, limit, measured, response }: Breach): string {
  const used = USES[resource](AMOUNTS[resource](measured));
  if (scope === "machine" && resource === "processes")
    return `was refused a process or thread by a limit outside Heartwood, such as systemd's TasksMax: it ${used}`;
  if (scope === "machine")
    return `was killed by the system because the machine ran out of memory: it ${used}`;
  const [whose, who] = scope === "run" ? ["its limit", "it"] : ["the overall cap", "all together"];
  return `${RESPONSES[response]} ${whose} of ${AMOUNTS[resource](limit)}: ${who} ${used}`;
}
