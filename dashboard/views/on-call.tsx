// Acknowledging, muting, and the sinks.
import { useState } from "preact/hooks";
import type { Incident, Mute } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import { isWithin } from "../../lib/tree-path.ts";
import { type Actions, useActions } from "../data/actions.ts";
import type { Live } from "../data/live.ts";
import { usePolled } from "../data/polled.ts";
import { MUTES, SINKS } from "../data/queries.ts";
import { counted, formatSpan, msOf } from "../model/format.ts";
import {
  reportOfStored,
  reportOfTests,
  reportOfUnmute,
  sinkNameOf,
  sinkStatusOf,
  subjectOf,
} from "../model/on-call.ts";
import { ActionButton, ActionReport } from "./actions.tsx";
import { Badge, Card, Empty, Freshness, PathLink, Sentence, Time } from "./parts.tsx";

const MUTE_SECONDS = {
  "30 minutes": 1800,
  "2 hours": 7200,
  "8 hours": 28_800,
  "1 day": 86_400,
  "7 days": 604_800,
};
const MAX_NOTE_CHARACTERS = 500;

interface MuteProps {
  readonly live: Live;
  readonly path: string;
  readonly actions: Actions;
  readonly note?: string;
}

export function MuteButton({ live, path, actions, note }: MuteProps) {
  const [span, setSpan] = useState<keyof typeof MUTE_SECONDS>("2 hours");
  if (!live.api.canControl) return null;
  const duration = { seconds: BigInt(MUTE_SECONDS[span]) };
  return (
    <span class="controls joined">
      <ActionButton
        actions={actions}
        name="The mute"
        question={path === "/" ? `Mute every alert for ${span}?` : undefined}
        act={async () =>
          reportOfStored(
            `Muted ${subjectOf(path)} for ${span}.`,
            await live.api.restarts.createMute({ path, duration, note }),
          )
        }
      >
        Mute
      </ActionButton>
      <select
        aria-label="How long to mute"
        value={span}
        onChange={({ currentTarget }) => setSpan(currentTarget.value as typeof span)}
      >
        {Object.keys(MUTE_SECONDS).map((name) => (
          <option key={name} value={name}>
            for {name}
          </option>
        ))}
      </select>
    </span>
  );
}

/** The foot of an open incident's card. */
export function IncidentActions({ live, incident }: { live: Live; incident: Incident }) {
  const { id, path, acknowledgeTime, acknowledgeNote } = incident;
  const actions = useActions(live);
  const [typed, setTyped] = useState("");
  if (!live.api.canControl) return null;
  const note = typed.trim();
  return (
    <>
      <div class="tools">
        <input
          class="note"
          aria-label="Note"
          placeholder="A note for whoever looks next"
          maxLength={MAX_NOTE_CHARACTERS}
          value={typed}
          onInput={({ currentTarget }) => setTyped(currentTarget.value)}
        />
        <ActionButton
          actions={actions}
          name="The acknowledgement"
          isOff={acknowledgeTime !== undefined && (note === "" || note === acknowledgeNote)}
          act={async () =>
            reportOfStored(
              "Acknowledged. There will be no more reminders.",
              await live.api.restarts.acknowledgeIncidents({ path, id, note }),
            )
          }
        >
          Acknowledge
        </ActionButton>
        <MuteButton live={live} path={path} actions={actions} note={note} />
      </div>
      <ActionReport actions={actions} />
    </>
  );
}

function MuteItem({ live, mute, actions }: { live: Live; mute: Mute; actions: Actions }) {
  const { path, endTime, note } = mute;
  return (
    <li>
      <Badge label="muted" tone="warn" />
      <p>
        {path === "/" ? <strong>Everything</strong> : <PathLink path={path} />} until{" "}
        <Time wallMs={msOf(endTime)} />, which is in {formatSpan(msOf(endTime) - live.nowMs)}.{" "}
        {note && <Sentence text={note} />}
      </p>
      {live.api.canControl && (
        <ActionButton
          actions={actions}
          name={`The unmute of ${subjectOf(path)}`}
          act={async () => reportOfUnmute(path, await live.api.restarts.deleteMute({ path }))}
        >
          Unmute
        </ActionButton>
      )}
    </li>
  );
}

/** The mutes that cover a path or a part of its subtree. With none, it shows only what came of the last unmute. */
export function Mutes({ live, path = "/" }: { live: Live; path?: string }) {
  const found = usePolled(live, MUTES);
  const actions = useActions(live);
  const mutes = found.value?.filter((mute) => isWithin(path, mute.path) || isWithin(mute.path, path)) ?? [];
  return (
    <>
      {mutes.length > 0 && (
        <Card title="Muted">
          <Freshness live={live} of={found} what="the mutes" />
          <ul class="list">
            {mutes.map((mute) => (
              <MuteItem key={mute.path} live={live} mute={mute} actions={actions} />
            ))}
          </ul>
        </Card>
      )}
      <ActionReport actions={actions} />
    </>
  );
}

export function Sinks({ live }: { live: Live }) {
  const found = usePolled(live, SINKS);
  const actions = useActions(live);
  const test = live.api.canControl && (
    <ActionButton
      actions={actions}
      name="The test"
      isOff={!found.value?.length}
      act={async () => reportOfTests((await live.api.restarts.testSinks({})).results)}
    >
      Send a test
    </ActionButton>
  );
  const isCurrent = found.staleFromMs === undefined;
  return (
    <Card title="Sinks" tools={test}>
      <Freshness live={live} of={found} what="the sinks" />
      <ActionReport actions={actions} />
      {found.value?.length === 0 && isCurrent && (
        <Empty>
          There is no sink, so nobody is told of an incident. Add one under <code>incidents.sinks</code>.
        </Empty>
      )}
      <ul class={isCurrent ? "list sinks" : "list sinks stale"}>
        {found.value?.map((sink) => (
          <li key={sink.index}>
            <Badge {...sinkStatusOf(sink)} />
            <p>
              <strong>{sinkNameOf(sink)}</strong> gets{" "}
              {sink.owners.length > 0 ? `the incidents of ${sink.owners.join(", ")}` : "every incident"}.{" "}
              {sink.waiting > 0 && `${counted(sink.waiting, "delivery is", "deliveries are")} waiting. `}
              {sink.problem && <Sentence text={`The last attempt failed: ${sink.problem}`} />}
            </p>
            {sink.lastDeliveryTime && (
              <span class="figure">
                Last delivery <Time wallMs={msOf(sink.lastDeliveryTime)} />
              </span>
            )}
          </li>
        ))}
      </ul>
    </Card>
  );
}
