import { createHash, randomUUID } from "node:crypto";
import { Notifier } from "../../../lib/async/notifier.ts";
import { keepNewest } from "../../../lib/bounded.ts";
import { type Sink, secretsOf } from "../../../lib/incidents/sink.ts";
import { maskOf } from "../../../lib/mask.ts";
import type { Logger } from "../../../lib/service/log.ts";
import { clip } from "../../../lib/tasks/limits.ts";
import { normalize } from "../core/causes.ts";
import { isRecipient } from "../core/delivery.ts";
import {
  acknowledged,
  type Change,
  changesOf,
  deferredChanges,
  expired,
  type Incident,
  inListOrder,
  keyOf,
  type Subject,
  type Trouble,
  type TroubleReport,
} from "../core/incidents.ts";
import { hasEnded, type Mute, muteOf } from "../core/mutes.ts";
import { type Dependencies, leadsOf } from "../core/outages.ts";
import type { Store, Table } from "../store.ts";
import { Dispatcher } from "./dispatcher.ts";
import type { LostDelivery, Outbox } from "./outbox.ts";
import { incidentMessage } from "./wire.ts";

/** How often `tick` is to be called. */
export const TICK_MS = 5000;
/** How often to look again while a chat message is being held, or a mute is about to end. */
const RECHECK_MS = 500;
/** A process still counts as restarting for this long after its delay, in case it fails again. */
const RESTARTING_MS = 10_000;
const MAX_RESTARTING = 10_000;
const MAX_CAUSE_CHARACTERS = 1000;
const MAX_LINES = 20;
const MAX_LINE_CHARACTERS = 500;
const DELIVERY_LOST = { path: "system/restart-manager", kind: "delivery_lost" } as const;

export interface Settings {
  readonly sinks: readonly Sink[];
  readonly owners: Readonly<Record<string, string>>;
  readonly hiddenValues: Readonly<Record<string, string>>;
  readonly dependencies: Dependencies;
  /** Null for never. */
  readonly remindMs: number | null;
  /** Names the instance in a chat message. */
  readonly instance: string;
}

/** A trouble as its source reports it, before masking. */
export type RawTrouble = Omit<Trouble, "fingerprint">;

export interface RawTroubleReport extends Omit<TroubleReport, "troubles"> {
  readonly troubles: readonly RawTrouble[];
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("base64");
}

/** Every incident. A change is stored in one synced commit with the deliveries that notify the sinks of it. */
export class Incidents {
  readonly #store: Store;
  readonly #outbox: Outbox;
  readonly #log: Logger;
  readonly #table: Table<Incident>;
  readonly #open = new Map<string, Incident>();
  readonly #configured = new Notifier();
  /** By path. */
  readonly #mutes: Table<Mute>;
  readonly #dispatcher: Dispatcher;
  /** Until when each process counts as restarting, by the wall clock. */
  readonly #restartingUntilMs = new Map<string, number>();
  #recheck: NodeJS.Timeout | undefined;
  #isClosing = false;
  #settings: Settings | undefined;
  #mask = maskOf({});

  constructor(store: Store, outbox: Outbox, log: Logger) {
    this.#store = store;
    this.#outbox = outbox;
    this.#log = log;
    this.#table = store.table("incidents");
    this.#mutes = store.table("mutes");
    this.#dispatcher = new Dispatcher(store, outbox);
    for (const incident of this.#table.rows.values())
      if (!incident.resolved) this.#open.set(keyOf(incident), incident);
    outbox.onLostDelivery = (loss) => this.#reportLostDelivery(loss);
  }

  get open(): Incident[] {
    return [...this.#open.values()];
  }

  get warnings(): string[] {
    const failing = this.#outbox.status.flatMap(({ index, waiting, problem }) =>
      problem === undefined
        ? []
        : [`incidents.sinks[${index}] takes no deliveries (${waiting} waiting): ${problem}`],
    );
    const sinks = this.#settings?.sinks ?? [];
    const unrouted = this.open.filter(
      (incident) => !sinks.some((sink) => isRecipient(sink, incident, sinks)),
    );
    const paths = [...new Set(unrouted.map(({ path }) => path))];
    const routing =
      paths.length > 0 && sinks.some(({ owners }) => owners.length > 0)
        ? [`no sink's \`owners\` covers the open incidents of ${clip(paths.join(", "), MAX_LINE_CHARACTERS)}`]
        : [];
    return [...(this.#store.problem ? [this.#store.problem] : []), ...failing, ...routing];
  }

  /** Why changes are only in memory for now. */
  get storeProblem(): string | undefined {
    return this.#store.problem;
  }

  /** Those that have not ended, ordered by path. */
  get mutes(): Mute[] {
    return [...this.#mutes.rows.values()]
      .filter((mute) => !hasEnded(mute, Date.now()))
      .sort((a, b) => (a.path < b.path ? -1 : 1));
  }

  /** As the API shows them, each with its likely cause and the mute that covers it. */
  messagesOf(incidents: readonly Incident[]) {
    const [leads, mutes] = [leadsOf(this.open, this.#settings?.dependencies ?? new Map()), this.mutes];
    return incidents.map((each) =>
      incidentMessage(each, { lead: leads.get(each.id), mute: muteOf(each.path, mutes) }),
    );
  }

  get instance(): string {
    return this.#settings?.instance ?? "";
  }

  get chatMessages(): Readonly<Dispatcher["chatMessages"]> {
    return this.#dispatcher.chatMessages;
  }

  /** Hides the environment's values and the sinks' secrets. */
  mask(text: string): string {
    return this.#mask(text);
  }

  list(): Incident[] {
    return inListOrder(this.#table.rows.values());
  }

  /** A sink that is new is told of what is open, so that correcting a URL loses no open incident. */
  configure(settings: Settings): void {
    this.#settings = settings;
    const sinkSecrets = settings.sinks.flatMap(secretsOf).map((value) => [value, "SINK_SECRET"]);
    this.#mask = maskOf({ ...Object.fromEntries(sinkSecrets), ...settings.hiddenValues });
    this.#outbox.configure(settings.sinks);
    this.#notifyAndSave({ synced: true });
    this.#configured.notify();
  }

  /** Until the supervisor has sent the settings, an incident would reach no sink. False if the signal fires first. */
  untilConfigured(signal: AbortSignal): Promise<boolean> {
    return this.#configured.until(() => this.#settings !== undefined, signal);
  }

  apply(report: RawTroubleReport): void {
    const troubles = report.troubles.map((trouble) => this.#sanitized(trouble));
    this.#commit(changesOf(this.#open, { ...report, troubles }, Date.now(), randomUUID));
  }

  /** Opens or updates an incident that this service has found itself. */
  raise(subject: Subject, cause: string, signature: string, count = 1): void {
    const troubles = [{ ...subject, count, owner: "", cause, lastLines: [], signature }];
    this.apply({ source: "restart-manager", troubles, recoveries: [], all: null });
  }

  /** Resolves an incident that `raise` opened. */
  recover(subject: Subject, why: string): void {
    const recoveries = [{ ...subject, why, by: "recovery" as const }];
    this.apply({ source: "restart-manager", troubles: [], recoveries, all: null });
  }

  /** Returns the incidents as they are now. */
  acknowledge(open: readonly Incident[], note: string): Incident[] {
    const incidents = open.map((incident) => acknowledged(incident, note, Date.now()));
    for (const incident of incidents) this.#put(incident);
    this.#notifyAndSave({ synced: true });
    return incidents;
  }

  mute(mute: Mute): void {
    this.#log.info(`${mute.path} is muted until ${new Date(mute.endMs).toISOString()}`);
    this.#mutes.set(mute.path, mute);
    this.#notifyAndSave({ synced: true });
  }

  unmute(path: string): void {
    this.#log.info(`${path} was unmuted`);
    this.#mutes.delete(path);
    this.#notifyAndSave({ synced: true });
  }

  /** A process has failed. `delayMs` is the wait before its restart, and is null if it is not restarted. */
  noteFailure(path: string, delayMs: number | null): void {
    this.#restartingUntilMs.delete(path);
    if (delayMs !== null) this.#restartingUntilMs.set(path, Date.now() + delayMs + RESTARTING_MS);
    keepNewest(this.#restartingUntilMs, MAX_RESTARTING);
  }

  /** Puts the chat messages that are being held into the outbox at once. Call it before closing that. */
  close(): void {
    this.#isClosing = true;
    this.#notifyAndSave({ synced: false });
  }

  /** Forgets old incidents, sends the reminders and the causes that are due, and stores what a full disk kept from being stored. */
  tick(): void {
    if (!this.#settings) {
      this.#store.save();
      return;
    }
    this.#commit(deferredChanges(this.#open.values(), Date.now()));
    this.#prune();
    const hasCaughtUp = this.#outbox.status.every(({ waiting }) => waiting === 0);
    if (hasCaughtUp && this.#open.has(keyOf(DELIVERY_LOST)))
      this.recover(DELIVERY_LOST, "the sinks take deliveries again");
  }

  #reportLostDelivery({ sink, id, body, problem }: LostDelivery): void {
    const { event, incident } = JSON.parse(body);
    const cause = `${sink} was not told that an incident was ${event} for ${incident.path}: ${problem}`;
    this.#log.error({ id }, cause);
    const count = (this.#open.get(keyOf(DELIVERY_LOST))?.count ?? 0) + 1;
    // With one signature the sinks are told once, so a sink that refuses this too makes no more deliveries.
    this.raise(DELIVERY_LOST, cause, DELIVERY_LOST.kind, count);
  }

  #put(incident: Incident): void {
    this.#table.set(incident.id, incident);
    if (incident.resolved) this.#open.delete(keyOf(incident));
    else this.#open.set(keyOf(incident), incident);
  }

  #commit(changes: readonly Change[]): void {
    for (const { event, incident } of changes) {
      this.#put(incident);
      if (event === "updated") continue;
      this.#log.info(
        `an incident ${event === "new_cause" ? "has a new cause" : `was ${event}`}: ${keyOf(incident)}`,
      );
    }
    // A count that a power cut loses is reported again by its source.
    this.#notifyAndSave({ synced: changes.some(({ event }) => event !== "updated") });
    if (changes.some(({ event }) => event === "resolved")) this.#prune();
  }

  /** Every change ends here, so that it shares one commit with the deliveries that follow from it. */
  #notifyAndSave({ synced }: { synced: boolean }): void {
    const wallMs = Date.now();
    for (const [path, mute] of this.#mutes.rows) {
      if (!hasEnded(mute, wallMs)) continue;
      this.#mutes.delete(path);
      this.#log.info(`the mute of ${path} has ended`);
    }
    for (const [path, untilMs] of this.#restartingUntilMs)
      if (untilMs <= wallMs) this.#restartingUntilMs.delete(path);
    const mutes = [...this.#mutes.rows.values()];
    let hasChanged = false;
    if (this.#settings) {
      const { sinks, dependencies, remindMs, instance } = this.#settings;
      const incidents = this.#table.rows;
      const mayBeSent = ({ id, resolved }: Incident): boolean =>
        !resolved || this.#dispatcher.owesResolution(id, sinks);
      const covered = mutes.length > 0 ? [...incidents.values()].filter(mayBeSent) : [];
      const muted = new Set(covered.filter(({ path }) => muteOf(path, mutes)).map(({ id }) => id));
      const restarting = [...this.#restartingUntilMs.keys()];
      const situation = { incidents, muted, sinks, dependencies, restarting, remindMs, wallMs };
      hasChanged = this.#dispatcher.run(situation, instance, this.#isClosing);
    }
    this.#store.save({ synced: synced || hasChanged });
    clearTimeout(this.#recheck);
    const endsSoon = mutes.some(({ endMs }) => endMs - wallMs < TICK_MS);
    if (!this.#isClosing && this.#settings && (endsSoon || this.#dispatcher.isWaiting))
      this.#recheck = setTimeout(() => this.#notifyAndSave({ synced: false }), RECHECK_MS).unref();
  }

  /** A resolution that a mute holds back is kept until it has been sent. */
  #prune(): void {
    const { mutes } = this;
    for (const { id, path } of expired(this.#table.rows.values(), Date.now()))
      if (!muteOf(path, mutes) || !this.#dispatcher.owesResolution(id, this.#settings?.sinks ?? []))
        this.#table.delete(id);
  }

  /** Masks before it cuts, since half a secret would no longer be recognised. */
  #sanitized(trouble: RawTrouble): Trouble {
    return {
      ...trouble,
      fingerprint: digest([trouble.cause, ...trouble.lastLines].join("\n")),
      signature: digest(normalize(trouble.signature.slice(0, MAX_CAUSE_CHARACTERS))),
      owner: trouble.owner || this.#ownerOf(trouble.path),
      cause: clip(this.#mask(trouble.cause), MAX_CAUSE_CHARACTERS),
      lastLines: trouble.lastLines
        .slice(-MAX_LINES)
        .map((line) => clip(this.#mask(line), MAX_LINE_CHARACTERS)),
    };
  }

  /** A child may be named `constructor`. */
  #ownerOf(path: string): string {
    const owners = this.#settings?.owners ?? {};
    return (Object.hasOwn(owners, path) && owners[path]) || "";
  }
}
