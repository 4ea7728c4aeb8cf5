import type { Outcome } from "../../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { gatewayUrl } from "../../../lib/instance/endpoints.ts";
import { awaitChange, reportOutcome } from "../../change.ts";
import { type Connection, withConnection } from "../../connection.ts";
import { CommandError } from "../../exit.ts";
import { print } from "../../output/terminal.ts";
import { follow, UNTIL_DONE } from "../../supervisor.ts";

async function awaitOutcome(connection: Connection): Promise<Outcome> {
  let outcome: Outcome | undefined;
  await follow(connection, async (supervisor) => {
    ({ outcome } = await awaitChange(supervisor, [], supervisor.waitStarted({}, UNTIL_DONE)));
  });
  if (!outcome) throw new CommandError("it was shut down while it started");
  return outcome;
}

/**
 * Waits for the children, and says where a new instance is and which of them did not start.
 * `started` rejects if Heartwood itself cannot start, and is then the better account of what went wrong.
 */
export async function reportStart(stateDir: string, started: Promise<void>): Promise<void> {
  const [report] = await Promise.all([
    withConnection({ stateDir }, async (connection) => ({
      url: gatewayUrl(connection.endpoints),
      outcome: await awaitOutcome(connection),
    })).catch(async (error) => {
      await started;
      throw error;
    }),
    started,
  ]);
  print(`Heartwood is up at ${report.url}`);
  reportOutcome(report.outcome);
}
