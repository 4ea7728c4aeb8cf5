import { create } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import {
  IncidentKind,
  IncidentSchema,
  IncidentState,
  MuteSchema,
  type Incident as WireIncident,
  type Mute as WireMute,
  ResolvedBy as WireResolvedBy,
} from "../../../gen/heartwood/restart/v1/restart_pb.ts";
import { capitals, wordOf } from "../../../lib/rpc/enums.ts";
import { causeCountOf, type Incident, type ResolvedBy } from "../core/incidents.ts";
import { KINDS, type Kind } from "../core/kinds.ts";
import type { Mute } from "../core/mutes.ts";

export function resolvedByOf(code: WireResolvedBy): ResolvedBy | undefined {
  return wordOf(["recovery", "person"], WireResolvedBy, code);
}

/** Undefined for a kind that only a newer version knows. */
export function kindOf(code: IncidentKind): Kind | undefined {
  return wordOf(KINDS, IncidentKind, code);
}

export function stateOf({ resolved }: Incident): IncidentState {
  return resolved ? IncidentState.RESOLVED : IncidentState.OPEN;
}

/** `lead` is its likely cause, and `mute` the mute that covers it. */
export function incidentMessage(
  incident: Incident,
  { lead, mute }: { lead?: Incident; mute?: Mute } = {},
): WireIncident {
  const { id, path, kind, count, owner, cause, lastLines, openedAtMs, updatedAtMs, resolved } = incident;
  return create(IncidentSchema, {
    id,
    path,
    kind: IncidentKind[capitals(kind)],
    state: stateOf(incident),
    count,
    owner,
    cause,
    lastLines: [...lastLines],
    openTime: timestampFromMs(openedAtMs),
    updateTime: timestampFromMs(updatedAtMs),
    resolveTime: resolved ? timestampFromMs(resolved.atMs) : undefined,
    resolution: resolved?.why,
    resolvedBy: resolved?.by && WireResolvedBy[capitals(resolved.by)],
    causesTold: causeCountOf(incident),
    acknowledgeTime: incident.acknowledged && timestampFromMs(incident.acknowledged.atMs),
    acknowledgeNote: incident.acknowledged?.note,
    muteEndTime: mute && !resolved ? timestampFromMs(mute.endMs) : undefined,
    causedBy: lead?.path === path ? "" : lead?.path,
  });
}

export function muteMessage({ path, startMs, endMs, note }: Mute): WireMute {
  return create(MuteSchema, {
    path,
    note,
    startTime: timestampFromMs(startMs),
    endTime: timestampFromMs(endMs),
  });
}
