const MIB = 1024 * 1024;

const MAILBOX_CAPACITY = 1000;
const MAILBOX_BYTES = 16 * MIB;
const ALL_MAILBOXES_BYTES = 128 * MIB;

/** A command on its way. Its contents are no business of the mailboxes. */
export interface Addressed {
  readonly id: string;
  readonly target: string;
  readonly bytes: number;
}

/** One connection of one run. Two are the same only if they are the same object. */
export interface Receiver {
  readonly path: string;
  readonly run: number;
}

/** A process in the tree, with its current run, or else its last. */
export interface TreeProcess {
  readonly path: string;
  readonly run: number;
  readonly ended: boolean;
  readonly startsFirst?: boolean;
}

export type Undeliverable = "UNKNOWN_TARGET" | "MAILBOX_FULL" | "REPLY_TIMEOUT" | "RECEIVER_GONE";

/** Each command that is posted ends in exactly one `answered` or `failed`. */
export type Effect<Command, Consumer> =
  | { readonly kind: "deliver"; readonly command: Command; readonly receiver: Consumer }
  | { readonly kind: "answered"; readonly command: Command }
  | {
      readonly kind: "failed";
      readonly command: Command;
      readonly reason: Undeliverable;
      readonly why: string;
    }
  | { readonly kind: "outdated"; readonly receiver: Consumer };

interface Mailbox<Command, Consumer> {
  /** Not yet delivered, oldest first. */
  readonly waiting: Map<string, Command>;
  /** Each receiver's window, and the commands that it has in hand. */
  readonly receivers: Map<Consumer, { window: number; readonly inHand: Map<string, Command> }>;
  /** These two cover the commands in hand as well. */
  count: number;
  bytes: number;
  /** No run before this one may take a command. */
  firstLiveRun: number;
  /** Whether a later run may exist and yet never take over. It then gets no command until the tree lists it. */
  startsFirst: boolean;
}

/**
 * Decides where each command goes. A command is delivered at most once, in order, to a receiver with
 * room in its window. The rest stay here, so a receiver that hangs or dies takes only its window with it.
 */
export class Mailboxes<Command extends Addressed, Consumer extends Receiver> {
  readonly #boxes = new Map<string, Mailbox<Command, Consumer>>();
  #count = 0;
  #bytes = 0;

  /** Commands that are waiting or in hand, in all mailboxes. */
  get count(): number {
    return this.#count;
  }

  has(path: string): boolean {
    return this.#boxes.has(path);
  }

  /** Whether `open` would turn this run away. */
  isStale({ path, run }: Receiver): boolean {
    return run < (this.#boxes.get(path)?.firstLiveRun ?? 0);
  }

  /**
   * Takes a listing of the `asked` paths, or else of the whole tree. A name that is in use outlives a listing without it,
   * which may be older than it.
   */
  learn(processes: readonly TreeProcess[], asked?: readonly string[]): Effect<Command, Consumer>[] {
    const listed = new Set(processes.map(({ path }) => path));
    const effects = processes.flatMap(({ path, run, ended, startsFirst = false }) => {
      const box = this.#box(path);
      const mayBeHeld = box.startsFirst;
      box.startsFirst = startsFirst;
      return [...this.#outdate(box, ended ? run + 1 : run), ...(mayBeHeld ? this.#deliver(box) : [])];
    });
    for (const path of asked ?? this.#boxes.keys()) {
      const box = this.#boxes.get(path);
      if (!box || listed.has(path) || box.receivers.size > 0) continue;
      for (const command of box.waiting.values())
        effects.push(this.#fail(box, command, "UNKNOWN_TARGET", `${path} was removed from the tree`));
      this.#boxes.delete(path);
    }
    return effects;
  }

  /** Why `post` would fail, if it would. */
  refusalOf(command: Command): { reason: Undeliverable; why: string } | undefined {
    const box = this.#boxes.get(command.target);
    if (!box) return { reason: "UNKNOWN_TARGET", why: this.#whyUnknown(command.target) };
    const why = this.#whyFull(box, command);
    return why ? { reason: "MAILBOX_FULL", why } : undefined;
  }

  post(command: Command): Effect<Command, Consumer>[] {
    const refusal = this.refusalOf(command);
    return refusal ? [{ kind: "failed", command, ...refusal }] : this.restore(command);
  }

  /** Takes a command that has already been accepted. If its target is gone, the next listing of it fails it. */
  restore(command: Command): Effect<Command, Consumer>[] {
    const box = this.#box(command.target);
    box.waiting.set(command.id, command);
    this.#account(box, command, 1);
    return this.#deliver(box);
  }

  /** Lets a receiver have up to `window` commands in hand, and stops deliveries to any earlier run. */
  open(receiver: Consumer, window: number): Effect<Command, Consumer>[] {
    if (this.isStale(receiver) && window > 0) return [{ kind: "outdated", receiver }];
    const box = this.#box(receiver.path);
    box.receivers.set(receiver, { window, inHand: box.receivers.get(receiver)?.inHand ?? new Map() });
    return [...(box.startsFirst ? [] : this.#outdate(box, receiver.run)), ...this.#deliver(box)];
  }

  /** What it had in hand may have been acted on, and may be what killed it, so none is delivered again. */
  close(receiver: Consumer): Effect<Command, Consumer>[] {
    const box = this.#boxes.get(receiver.path);
    const inHand = box?.receivers.get(receiver)?.inHand;
    if (!box || !inHand) return [];
    box.receivers.delete(receiver);
    const why = `${receiver.path} took the command, and went away before it replied`;
    return [...inHand.values()].map((command) => this.#fail(box, command, "RECEIVER_GONE", why));
  }

  /** A reply that is late, doubled, or not from the command's holder has no effect. */
  answer(receiver: Consumer, id: string): Effect<Command, Consumer>[] {
    const box = this.#boxes.get(receiver.path);
    const inHand = box?.receivers.get(receiver)?.inHand;
    const command = inHand?.get(id);
    if (!box || !command) return [];
    inHand?.delete(id);
    this.#account(box, command, -1);
    return [{ kind: "answered", command }, ...this.#deliver(box)];
  }

  /** Gives up on a command whose sender has waited for `waited`. If it is still here, it is never delivered. */
  expire(command: Command, waited: string): Effect<Command, Consumer>[] {
    const box = this.#boxes.get(command.target);
    if (!box) return [];
    const receivers = [...box.receivers.values()];
    let what = "it has the command, and may still carry it out";
    if (box.waiting.delete(command.id)) {
      const listening = receivers.some(({ window }) => window > 0);
      what = `it is ${listening ? "busy with earlier" : "not taking"} commands, so this one was withdrawn`;
    } else if (!receivers.some(({ inHand }) => inHand.delete(command.id))) return [];
    const why = `${command.target} did not reply in ${waited}: ${what}`;
    return [this.#fail(box, command, "REPLY_TIMEOUT", why), ...this.#deliver(box)];
  }

  #box(path: string): Mailbox<Command, Consumer> {
    let box = this.#boxes.get(path);
    if (!box) {
      box = {
        waiting: new Map(),
        receivers: new Map(),
        count: 0,
        bytes: 0,
        firstLiveRun: 0,
        startsFirst: false,
      };
      this.#boxes.set(path, box);
    }
    return box;
  }

  /** An outdated receiver can still answer what it has. */
  #outdate(box: Mailbox<Command, Consumer>, firstLiveRun: number): Effect<Command, Consumer>[] {
    box.firstLiveRun = Math.max(box.firstLiveRun, firstLiveRun);
    const effects: Effect<Command, Consumer>[] = [];
    for (const [receiver, turn] of box.receivers) {
      if (receiver.run >= box.firstLiveRun || turn.window === 0) continue;
      turn.window = 0;
      effects.push({ kind: "outdated", receiver });
    }
    return effects;
  }

  #deliver(box: Mailbox<Command, Consumer>): Effect<Command, Consumer>[] {
    const effects: Effect<Command, Consumer>[] = [];
    for (const [receiver, { window, inHand }] of box.receivers) {
      if (box.startsFirst && receiver.run > box.firstLiveRun) continue;
      for (const command of box.waiting.values()) {
        if (inHand.size >= window) break;
        box.waiting.delete(command.id);
        inHand.set(command.id, command);
        effects.push({ kind: "deliver", command, receiver });
      }
    }
    return effects;
  }

  #fail(
    box: Mailbox<Command, Consumer>,
    command: Command,
    reason: Undeliverable,
    why: string,
  ): Effect<Command, Consumer> {
    this.#account(box, command, -1);
    return { kind: "failed", command, reason, why };
  }

  #account(box: Mailbox<Command, Consumer>, command: Command, sign: 1 | -1): void {
    box.count += sign;
    box.bytes += sign * command.bytes;
    this.#count += sign;
    this.#bytes += sign * command.bytes;
  }

  #whyFull(box: Mailbox<Command, Consumer>, { target, bytes }: Command): string | undefined {
    const full = `the mailbox of ${target} is full`;
    if (box.count >= MAILBOX_CAPACITY) return `${full}: it holds ${MAILBOX_CAPACITY} unanswered commands`;
    if (box.bytes + bytes > MAILBOX_BYTES) return `${full}: it can hold ${MAILBOX_BYTES / MIB} MB`;
    if (this.#bytes + bytes > ALL_MAILBOXES_BYTES)
      return `the mailboxes are full: together they can hold ${ALL_MAILBOXES_BYTES / MIB} MB`;
    return undefined;
  }

  #whyUnknown(target: string): string {
    const member = [...this.#boxes.keys()].find(
      (path) => path.startsWith(`${target}/`) || path.startsWith(`${target}.`),
    );
    return member
      ? `"${target}" is a group; name one of its processes, such as ${member}`
      : `no process that takes messages is named "${target}"`;
  }
}
