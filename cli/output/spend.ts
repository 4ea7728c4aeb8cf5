import { type Spend, SpendState } from "../../gen/heartwood/supervisor/v1/spend_pb.ts";
import { formatAmount } from "../../lib/spend/amount.ts";
import { percentOf, spendStateWord, windowOf } from "../../lib/spend/wording.ts";
import { type Cell, type Column, table } from "./table.ts";
import type { Style } from "./terminal.ts";
import { toTheSecond } from "./time.ts";

const STYLES: Readonly<Partial<Record<SpendState, Style>>> = {
  [SpendState.WITHIN]: "green",
  [SpendState.NEAR]: "yellow",
  [SpendState.REACHED]: "red",
};

const COLUMNS: readonly Column[] = [
  "PATH",
  "METER",
  { title: "SPENT", align: "right" },
  { title: "MAX", align: "right" },
  "PER",
  { title: "USED", align: "right", spare: 1 },
  "STATE",
];

function rowOf(spend: Spend): Cell[] {
  const { path, meter, spent, max, state, resumeTime } = spend;
  const until = resumeTime ? `; rests until ${toTheSecond(resumeTime)}` : "";
  return [
    path,
    meter,
    formatAmount(spent),
    max > 0 ? formatAmount(max) : "",
    windowOf(spend),
    max > 0 ? `${percentOf(spend)}%` : "",
    { text: spendStateWord(spend) + until, style: STYLES[state] ?? "dim" },
  ];
}

export function spendTable(all: readonly Spend[]): string {
  return table(COLUMNS, all.map(rowOf));
}
