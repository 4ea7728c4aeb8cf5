import { median, type Row, type Targets } from "../report.ts";
import { Sandbox } from "../sandbox.ts";
import { heartwood } from "./managers/heartwood.ts";
import { pm2 } from "./managers/pm2.ts";
import { s6 } from "./managers/s6.ts";
import { supervisord } from "./managers/supervisord.ts";
import { crashed, hundred, logsAfterStart, logsAtStart, orphaned, stopped, thousand } from "./trials.ts";

export const MANAGERS = [heartwood, pm2, supervisord, s6];

/** The first also warms the disk's cache and Heartwood's for the timed ones. */
const TRIALS = [
  stopped,
  crashed,
  orphaned,
  ...[true, false, false].flatMap((rests) => [hundred, thousand(rests)]),
  ...Array.from({ length: 5 }, () => [logsAtStart, logsAfterStart]).flat(),
];

const ofPm2 = (times: number) => ({ times, of: "PM2" });
const LOGGING = { must: ofPm2(10), aim: { times: 1, of: "supervisord" } };
const NONE = { must: { figure: 0 } };

const ROWS = [
  ["SIGKILL to replacement", "ms", { must: ofPm2(1 / 2), aim: ofPm2(1 / 4) }],
  ["Start 100", "s", { must: ofPm2(0.6), aim: ofPm2(1 / 3) }],
  ["Start 1,000", "s", { must: ofPm2(1 / 3), aim: { times: 1, of: "s6" } }],
  ["Stop 1,000", "s", { must: ofPm2(1 / 10), aim: { times: 2, of: "s6" } }],
  ["`status` of 100", "ms", { must: ofPm2(1 / 2), aim: { times: 1, of: "s6" } }],
  ["Log throughput during the start", "MB/s", LOGGING],
  ["Log throughput after the start", "MB/s", LOGGING],
  ["Log lines lost or cut, of 1,000,000", "", NONE],
  ["Memory with 100", "MB", { must: ofPm2(2), aim: ofPm2(1) }],
  ["Memory with 1,000", "MB", { must: ofPm2(1.5), aim: ofPm2(1) }],
  ["Idle CPU with 100", "%", { must: ofPm2(3), aim: ofPm2(1) }],
  ["Idle CPU with 1,000", "%", { must: ofPm2(2), aim: { times: 1, of: "supervisord" } }],
  ["Descendants left by a stop, of 2", "", NONE],
  ["Descendants left by a crash, of 2", "", NONE],
  ["Copies of a child after its manager is killed and back", "", { must: { figure: 1 } }],
  ["New pids among them", "", NONE],
] as const;

export const SUPERVISING_TARGETS: Targets = Object.fromEntries(
  ROWS.map(([label, , targets]) => [label, targets]),
);

export async function measureSupervising(scratch: string): Promise<Row[]> {
  const results: { name: string; figures: Record<string, number> }[] = [];
  for (const trial of TRIALS) {
    for (const manager of MANAGERS) {
      const figures = await Sandbox.use(scratch, (sandbox) => trial(sandbox, manager));
      console.error(manager.name, figures);
      results.push({ name: manager.name, figures });
    }
  }
  const figureOf = (name: string, label: string): number =>
    median(results.flatMap((result) => (result.name === name ? (result.figures[label] ?? []) : [])));
  return ROWS.map(([label, unit]) => ({
    label,
    unit,
    better: unit === "MB/s" ? "higher" : "lower",
    figures: Object.fromEntries(MANAGERS.map(({ name }) => [name, figureOf(name, label)])),
  }));
}
