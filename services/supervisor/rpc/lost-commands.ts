import {
  LossReason,
  type LostCommands,
  type RecordLostCommandsRequest,
} from "../../../gen/heartwood/supervisor/v1/messages_pb.ts";
import type { Journal } from "../state/journal.ts";
import { cannotStore, type Store } from "../state/store.ts";

const REASONS: Readonly<Partial<Record<LossReason, string>>> = {
  [LossReason.REMOVED]: "it was removed from the tree before delivery",
  [LossReason.RECEIVER_GONE]: "it took delivery, and went away without answering",
  [LossReason.GATEWAY_ENDED]: "it took delivery, and the gateway ended before it answered",
  [LossReason.UNKNOWN_COMMAND]: "it has no such command",
  [LossReason.COMMAND_FAILED]: "it answered with an error",
};
const UNCERTAIN = [LossReason.RECEIVER_GONE, LossReason.GATEWAY_ENDED];

function describe({ reason, count, command, source }: LostCommands): string {
  const latest = `${JSON.stringify(command)} from ${source}`;
  const what = count === 1 ? `the command ${latest}` : `${count} commands, the last of them ${latest}`;
  return `${UNCERTAIN.includes(reason) ? "may have lost" : "lost"} ${what}: ${REASONS[reason] ?? "no reason is known"}`;
}

/** The gateway keeps a loss until this has returned. */
export function recordLostCommands(
  { journal, store }: { journal: Journal; store: Store },
  { losses, storeProblem }: RecordLostCommandsRequest,
): Record<string, never> {
  if (!store.flush()) throw cannotStore(String(store.problem));
  if (storeProblem)
    journal.notice(
      `cannot deliver the one-way commands that it had stored, or take new ones: ${storeProblem}`,
      "system/gateway",
    );
  for (const loss of losses) journal.notice(describe(loss), loss.path);
  return {};
}
