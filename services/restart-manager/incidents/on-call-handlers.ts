// The calls that a person on call makes: to look at and test the sinks, to acknowledge, and to mute.
import { randomUUID } from "node:crypto";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import type { RestartService } from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { formatDuration } from "../../../lib/config/units.ts";
import { type ChatMessage, withInstance } from "../../../lib/incidents/chat-message.ts";
import { testNotificationOf } from "../../../lib/incidents/notification.ts";
import { isChat } from "../../../lib/incidents/sink.ts";
import { sinkTypeCode } from "../../../lib/incidents/sink-wire.ts";
import type { Handlers } from "../../../lib/rpc/handlers.ts";
import { exhausted, invalid, notFound, unavailable } from "../../../lib/rpc/refusals.ts";
import { toMs } from "../../../lib/rpc/time.ts";
import { isWithin } from "../../../lib/tree-path.ts";
import { LONGEST_MUTE_MS, muteOf, mutesAround, SHORTEST_MUTE_MS } from "../core/mutes.ts";
import type { Incidents } from "./incidents.ts";
import type { Outbox, SinkTest } from "./outbox.ts";
import { muteMessage } from "./wire.ts";

const MAX_MUTES = 1000;
const MAX_LISTED = 1000;
const MAX_NOTE_CHARACTERS = 500;
const MAX_PATH_CHARACTERS = 1000;
const TEST_TEXT = "This is a test from `heartwood sinks --test`. No incident has opened.";

/** An empty path is refused, so that an unset variable in a script cannot mute everything. */
export function checkedPath(given: string): string {
  if (given === "" || given.length > MAX_PATH_CHARACTERS || /[\s\p{C}]/u.test(given))
    throw invalid("BAD_PATH", "path must be a child's path, or / for everything");
  return given.replace(/^\/+|\/+$/g, "") || "/";
}

function checkedNote(note: string): string {
  if (note.length <= MAX_NOTE_CHARACTERS) return note;
  throw invalid("BAD_NOTE", `a note may have at most ${MAX_NOTE_CHARACTERS} characters`);
}

export function onCallHandlers(incidents: Incidents, outbox: Outbox) {
  /** Calls that come while a test is under way share it, so tests cannot pile up. */
  let testing: Promise<SinkTest[]> | undefined;
  const testAll = (): Promise<SinkTest[]> => {
    const json = testNotificationOf(randomUUID(), TEST_TEXT);
    const message: ChatMessage = {
      tone: "test",
      title: withInstance("Test from Heartwood", incidents.instance),
      quote: [],
      notes: ["Alerts will reach you here. No incident has opened."],
      commands: [],
    };
    return outbox.test((sink) => (isChat(sink) ? { id: json.id, body: JSON.stringify(message) } : json));
  };
  const untilConfigured = async (signal: AbortSignal): Promise<void> => {
    if (!(await incidents.untilConfigured(signal)))
      throw unavailable("NO_SETTINGS", "the supervisor has yet to send the sinks");
  };

  return {
    async listSinks({ wait }, { signal }) {
      if (wait) await untilConfigured(signal);
      const sinks = outbox.status.map(({ index, type, owners, waiting, problem, deliveredAtMs }) => ({
        index,
        type: sinkTypeCode(type),
        owners: [...owners],
        waiting,
        problem,
        lastDeliveryTime: deliveredAtMs === undefined ? undefined : timestampFromMs(deliveredAtMs),
      }));
      return { sinks, storeProblem: incidents.storeProblem };
    },

    async testSinks(_, { signal }) {
      await untilConfigured(signal);
      testing ??= testAll().finally(() => {
        testing = undefined;
      });
      return { results: (await testing).map((result) => ({ ...result, type: sinkTypeCode(result.type) })) };
    },

    acknowledgeIncidents(request) {
      const [path, note] = [checkedPath(request.path), checkedNote(request.note)];
      const open = incidents.open.filter(
        (incident) => isWithin(incident.path, path) && (request.id === "" || incident.id === request.id),
      );
      if (open.length === 0) {
        const message = request.id ? `that incident of ${path} is not open` : `${path} has no open incident`;
        throw notFound("NO_OPEN_INCIDENT", message);
      }
      const listed = incidents.acknowledge(open, note).slice(0, MAX_LISTED);
      const brief = listed.map((incident) => ({ ...incident, lastLines: [] }));
      return { incidents: incidents.messagesOf(brief), storeProblem: incidents.storeProblem };
    },

    createMute(request) {
      const [path, note] = [checkedPath(request.path), checkedNote(request.note)];
      const durationMs = Math.round(toMs(request.duration) ?? 0);
      if (durationMs < SHORTEST_MUTE_MS || durationMs > LONGEST_MUTE_MS) {
        const range = `from ${formatDuration(SHORTEST_MUTE_MS)} to ${formatDuration(LONGEST_MUTE_MS)}`;
        throw invalid("BAD_DURATION", `a mute must last ${range}`);
      }
      if (incidents.mutes.filter((other) => other.path !== path).length >= MAX_MUTES) {
        const message = `there are ${MAX_MUTES} mutes already; mute a subtree in place of its children`;
        throw exhausted("TOO_MANY_MUTES", message);
      }
      const startMs = Date.now();
      const mute = { path, startMs, endMs: startMs + durationMs, note };
      incidents.mute(mute);
      return { mute: muteMessage(mute), storeProblem: incidents.storeProblem };
    },

    deleteMute(request) {
      const path = checkedPath(request.path);
      const around = mutesAround(path, incidents.mutes);
      const remaining = around.filter((mute) => mute.path !== path);
      if (remaining.length === around.length) {
        const other = muteOf(path, remaining) ?? remaining[0];
        const message = other
          ? `${path} has no mute of its own; there is one of ${other.path}`
          : `${path} is not muted`;
        throw notFound("NOT_MUTED", message);
      }
      incidents.unmute(path);
      return { remaining: remaining.map(muteMessage), storeProblem: incidents.storeProblem };
    },

    listMutes: ({ path }) => ({ mutes: mutesAround(path, incidents.mutes).map(muteMessage) }),
  } satisfies Partial<Handlers<typeof RestartService>>;
}
