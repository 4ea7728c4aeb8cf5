// How mutes, acknowledgements and an incident's likely cause are shown.
import { type Incident, IncidentKind, type Mute } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { inert, paint } from "./terminal.ts";
import { toTheSecond } from "./time.ts";

export function kindName({ kind }: Incident): string {
  return (IncidentKind[kind] ?? "unknown").toLowerCase().replaceAll("_", " ");
}

function withNote(text: string, note: string): string {
  return inert(note ? `${text}: ${note}` : text);
}

export function describeMute({ path, endTime, note }: Mute): string {
  return withNote(`${path === "/" ? "Everything" : path} is muted until ${toTheSecond(endTime)}`, note);
}

export function renderMutes(mutes: readonly Mute[]): string {
  return mutes.map((mute) => paint("yellow", describeMute(mute))).join("\n");
}

/** What else is known of an open incident, a line for each fact. */
export function incidentNotes({
  causedBy,
  acknowledgeTime,
  acknowledgeNote,
  muteEndTime,
}: Incident): string[] {
  return [
    ...(causedBy ? [`Likely cause: the incident of ${inert(causedBy)}`] : []),
    ...(acknowledgeTime
      ? [withNote(`Acknowledged at ${toTheSecond(acknowledgeTime)}`, acknowledgeNote)]
      : []),
    ...(muteEndTime ? [`Muted until ${toTheSecond(muteEndTime)}`] : []),
  ];
}
