import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Task } from "../../../gen/heartwood/pool/v1/pool_pb.ts";
import { messageOf } from "../../../lib/errors.ts";
import { logPrefixOf } from "../../../lib/tasks/id.ts";
import { clip } from "../../../lib/tasks/limits.ts";
import type { ClientOptions } from "../../options.ts";
import { withSupervisor } from "../../supervisor.ts";

const SHOWN_LINES = 100;
const SHOWN_CHARACTERS = 2000;
/** A line is stamped when the supervisor reads it, which can be well after its task has ended. */
const LATE_MS = 30_000;

/** The last lines that a task's latest attempt wrote, if it ran on this host. */
export async function attemptLines(
  { id, pool, startTime, endTime }: Task,
  options: ClientOptions,
): Promise<string[]> {
  if (!startTime) return [];
  const prefix = Buffer.from(logPrefixOf(id));
  const untilMs = endTime ? timestampMs(endTime) + LATE_MS : Number.POSITIVE_INFINITY;
  const shown: string[] = [];
  let leftOut = 0;
  try {
    await withSupervisor(options, async (supervisor) => {
      for await (const { lines } of supervisor.readLogs({ path: `pools/${pool}`, since: startTime })) {
        for (const { data, time } of lines) {
          if (time && timestampMs(time) > untilMs) return;
          if (!prefix.equals(data.subarray(0, prefix.length))) continue;
          const text = Buffer.from(data.subarray(prefix.length)).toString().replace(/\r$/, "");
          if (shown.push(clip(text, SHOWN_CHARACTERS)) > SHOWN_LINES) leftOut += shown.splice(0, 1).length;
        }
      }
    });
  } catch (error) {
    return [`(it cannot be read: ${messageOf(error)})`];
  }
  return leftOut > 0
    ? [`(${leftOut} earlier lines are in \`heartwood logs pools/${pool}\`)`, ...shown]
    : shown;
}
