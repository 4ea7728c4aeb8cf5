import { messageOf } from "../../../lib/errors.ts";
import { type SpendReport, sendSpendReport } from "../../../lib/spend/report.ts";

/** Sends a task's report. A failure is logged too, since the task may not be waiting to hear of it. */
export function sendForTask(report: SpendReport): Promise<void> {
  const sending = sendSpendReport(report);
  sending.catch((error) =>
    console.error(
      `heartwood: ${report.amount} ${report.meter} may not have been counted: ${messageOf(error)}`,
    ),
  );
  return sending;
}
