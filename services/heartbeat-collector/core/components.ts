// What children say of the components inside them, and when that amounts to a trouble.

const MAX_COMPONENTS = 100;
const MAX_LABEL_CHARACTERS = 100;
const MAX_TEXT_CHARACTERS = 500;

/** A component as a heartbeat describes it. */
export interface Reported {
  readonly name: string;
  readonly type: string;
  readonly description: string;
  readonly healthy: boolean;
  readonly restarts: number;
  readonly lastError: string;
}

export interface Component extends Reported {
  /** The first heartbeat of those in a row that have agreed on `healthy`. */
  readonly sinceMs: number;
  /** They have agreed for long enough to open an incident, or to resolve one. */
  readonly lasting: boolean;
}

/** The components of one run. They are remembered after its end, until another run is heard. */
export interface RunComponents {
  readonly run: number;
  readonly components: readonly Component[];
}

/** How long heartbeats must agree. A child restarts its own components, so one bad report proves little. */
export interface Debounce {
  readonly unhealthyMs: number;
  readonly healthyMs: number;
}

/**
 * Time passes only from one heartbeat to another, so no outage of ours makes a failure last.
 * A text is masked before it is cut, since half of a secret would not be recognised afterwards.
 */
export function afterBeat(
  before: RunComponents | undefined,
  run: number,
  reported: readonly Reported[],
  debounce: Debounce,
  nowMs: number,
  mask: (text: string) => string = (text) => text,
): RunComponents {
  const cut = (text: string, length: number): string =>
    text.length > length ? mask(text).slice(0, length) : text;
  // A ping names no components, and takes none away.
  if (before && (run < before.run || (run === before.run && reported.length === 0))) return before;
  const known = new Map(before?.run === run ? before.components.map((each) => [each.name, each]) : []);
  const components = new Map<string, Component>();
  for (const { healthy, restarts, ...said } of reported.slice(0, MAX_COMPONENTS)) {
    const name = cut(said.name, MAX_LABEL_CHARACTERS);
    const earlier = known.get(name);
    const sinceMs = earlier?.healthy === healthy ? earlier.sinceMs : nowMs;
    components.set(name, {
      name,
      type: cut(said.type, MAX_LABEL_CHARACTERS),
      description: cut(said.description, MAX_TEXT_CHARACTERS),
      lastError: cut(said.lastError, MAX_TEXT_CHARACTERS),
      healthy,
      restarts,
      sinceMs,
      lasting: nowMs - sinceMs >= (healthy ? debounce.healthyMs : debounce.unhealthyMs),
    });
  }
  return { run, components: [...components.values()] };
}
