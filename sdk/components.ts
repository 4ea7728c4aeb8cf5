import { messageOf } from "../lib/errors.ts";
import { maskOf } from "../lib/mask.ts";
import { checkFunction, invalid } from "./options.ts";
import type { Report } from "./problems.ts";

const MIN_HEALTH_TIMEOUT_MS = 5000;
const MAX_BACKOFF_MS = 60_000;
const MAX_ERROR_CHARACTERS = 500;

/** A part that lives inside a program, such as a poller or a listener. Each function may be async. */
export interface Component {
  /** Unique within the program. */
  readonly name: string;
  /** Whether it is started, restarted and stopped. If not, only its health is reported. */
  readonly supervised: boolean;
  /** Throws if it cannot start, leaving nothing to stop. */
  start(): unknown;
  stop(): unknown;
  /** It is unhealthy unless this returns true: also if it throws or hangs. */
  health(): boolean | Promise<boolean>;
  readonly description?: string;
  /** A label of your choice, such as "gateway" or "tool". */
  readonly type?: string;
}

export interface ComponentState {
  readonly name: string;
  readonly type: string;
  readonly description: string;
  readonly healthy: boolean;
  readonly restarts: number;
  /** Why it last failed. */
  readonly lastError: string;
}

/** Heartwood would not recognise a secret that the cut has halved, so a long text is masked first. */
function shortened(text: string): string {
  if (text.length <= MAX_ERROR_CHARACTERS) return text;
  const nameByValue = Object.fromEntries(Object.entries(process.env).map(([name, value]) => [value, name]));
  return maskOf(nameByValue)(text).slice(0, MAX_ERROR_CHARACTERS);
}

function checkShapes(components: readonly Component[]): void {
  const names = new Set<string>();
  for (const component of components) {
    const { name, supervised, description = "", type = "" } = component;
    if (typeof name !== "string" || name === "" || names.has(name))
      throw invalid("a component's name", "text that no other component has", name);
    names.add(name);
    if (typeof supervised !== "boolean") throw invalid(`${name}.supervised`, "true or false", supervised);
    for (const [key, text] of Object.entries({ description, type }))
      if (typeof text !== "string") throw invalid(`${name}.${key}`, "text", text);
    for (const key of ["start", "stop", "health"] as const) checkFunction(`${name}.${key}`, component[key]);
  }
}

/** Looks after one component. Its calls to the component never overlap, but for a `health` that hangs. */
class ComponentRunner {
  readonly #component: Component;
  readonly #intervalMs: number;
  readonly #report: Report;
  #running = false;
  #stopping = false;
  #healthy = true;
  #restarts = 0;
  #lastError = "";
  #restartsInARow = 0;
  #restartAtMs = 0;
  #timer: NodeJS.Timeout | undefined;
  #restarting: Promise<void> = Promise.resolve();

  constructor(component: Component, intervalMs: number, report: Report) {
    this.#component = component;
    this.#intervalMs = intervalMs;
    this.#report = report;
  }

  get state(): ComponentState {
    const { name, type = "", description = "" } = this.#component;
    return {
      name,
      type,
      description,
      healthy: this.#healthy,
      restarts: this.#restarts,
      lastError: this.#lastError,
    };
  }

  async start(): Promise<void> {
    if (!this.#component.supervised || this.#stopping) return;
    await this.#component.start();
    this.#running = true;
  }

  watch(): void {
    if (this.#stopping) return;
    this.#timer = setTimeout(() => void this.#check().then(() => this.watch()), this.#intervalMs).unref();
  }

  /** From now on it is not checked or restarted. */
  retire(): void {
    this.#stopping = true;
    clearTimeout(this.#timer);
  }

  /** Whether it stopped without an error. */
  async stop(): Promise<boolean> {
    await this.#restarting;
    if (!this.#running) return true;
    return this.#halt();
  }

  async #halt(): Promise<boolean> {
    this.#running = false;
    try {
      await this.#component.stop();
      return true;
    } catch (error) {
      this.#report(`component ${this.#component.name} failed to stop`, error);
      return false;
    }
  }

  async #check(): Promise<void> {
    const { supervised } = this.#component;
    if (this.#running || !supervised) {
      const problem = await this.#problem();
      if (this.#stopping) return;
      if (problem === undefined) {
        this.#healthy = true;
        this.#restartsInARow = 0;
        return;
      }
      this.#fail("is unhealthy", problem);
    }
    if (!supervised || (this.#restartsInARow > 0 && performance.now() < this.#restartAtMs)) return;
    this.#restarting = this.#restart();
    await this.#restarting;
  }

  async #problem(): Promise<unknown> {
    const limitMs = Math.max(this.#intervalMs, MIN_HEALTH_TIMEOUT_MS);
    let timer: NodeJS.Timeout | undefined;
    const hung = new Promise<never>((_, reject) => {
      timer = setTimeout(reject, limitMs, `its health check did not answer in ${limitMs / 1000} s`).unref();
    });
    try {
      return (await Promise.race([this.#component.health(), hung])) ? undefined : "its health check failed";
    } catch (error) {
      return error ?? "its health check threw";
    } finally {
      clearTimeout(timer);
    }
  }

  /** The first restart is at once. While they do not help, the wait between them doubles. */
  async #restart(): Promise<void> {
    if (this.#running) await this.#halt();
    this.#restarts += 1;
    this.#restartsInARow += 1;
    await this.start().catch((error) => this.#fail("failed to start", error));
    this.#restartAtMs =
      performance.now() + Math.min(this.#intervalMs * 2 ** this.#restartsInARow, MAX_BACKOFF_MS);
  }

  #fail(what: string, cause: unknown): void {
    const text = shortened(messageOf(cause));
    if (this.#healthy || text !== this.#lastError)
      this.#report(`component ${this.#component.name} ${what}`, cause);
    this.#healthy = false;
    this.#lastError = text;
  }
}

/** A program's components: started in order, stopped in reverse, and each restarted alone when it is unhealthy. */
export class Components {
  readonly #runners: readonly ComponentRunner[];
  #starting: Promise<unknown> = Promise.resolve();

  constructor(components: readonly Component[], intervalMs: number, report: Report) {
    checkShapes(components);
    this.#runners = components.map((component) => new ComponentRunner(component, intervalMs, report));
  }

  get states(): ComponentState[] {
    return this.#runners.map((runner) => runner.state);
  }

  /** Throws at the first that cannot start. Those before it are then still running. */
  async start(): Promise<void> {
    for (const runner of this.#runners) {
      const started = runner.start();
      this.#starting = started.catch(() => {});
      await started.catch((cause) => {
        throw new Error(`component ${runner.state.name} failed to start: ${messageOf(cause)}`, { cause });
      });
    }
    for (const runner of this.#runners) runner.watch();
  }

  /** Whether all stopped without an error. One that fails does not spare the rest. */
  async stop(): Promise<boolean> {
    for (const runner of this.#runners) runner.retire();
    await this.#starting;
    let clean = true;
    for (const runner of this.#runners.toReversed()) clean = (await runner.stop()) && clean;
    return clean;
  }
}
