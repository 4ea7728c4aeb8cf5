import type { Histogram, LabelValues, Registry } from "prom-client";

type Library = typeof import("prom-client");

type Series<Label extends string> = readonly [labels: LabelValues<Label>, value: number];

/** Gives all of a metric's series at a scrape. One that it no longer gives is dropped. */
type ReadSeries<Label extends string> = () => Series<NoInfer<Label>>[] | Promise<Series<NoInfer<Label>>[]>;

export interface Counter<Label extends string> {
  inc(labels?: LabelValues<Label>, amount?: number): void;
}

/** Finds a counter's series by one label after another, since joining them into a key is slow beside a short task. */
interface Branch<Label extends string> {
  readonly byValue: Map<unknown, Branch<Label>>;
  series?: [labels: LabelValues<Label>, value: number];
}

export type Observe<Label extends string> = (labels: LabelValues<Label>, value: number) => void;

/**
 * A service's metrics. All but those of `counter` and `histogram` are read from its state at each scrape. Many services
 * are never scraped, so prom-client is loaded only for the first scrape or observation.
 */
export class Metrics {
  readonly #restricted = new Set<string>();
  /** Each makes a metric that the registry does not have yet. */
  readonly #unregistered: ((library: Library, registers: Registry[]) => unknown)[] = [];
  #registry: Registry | undefined;

  /** Keeps these metrics from a scrape that has no token, since they quote amounts of money or the like. */
  restrict(...names: string[]): void {
    for (const name of names) this.#restricted.add(name);
  }

  /** Loads the library ahead of its use. If that fails, the next scrape says so. */
  async prepare(): Promise<void> {
    await this.#load().catch(() => {});
  }

  /** Prometheus's text format. The restricted metrics are only for a scraper that is trusted. */
  async scrape(isTrusted: boolean): Promise<{ contentType: string; text: string }> {
    const registry = await this.#load();
    const names = registry.getMetricsAsArray().map(({ name }) => name);
    const shown = names.filter((name) => isTrusted || !this.#restricted.has(name));
    const texts = await Promise.all(shown.map((name) => registry.getSingleMetricAsString(name)));
    return { contentType: registry.contentType, text: `${texts.join("\n\n")}\n` };
  }

  counter<Label extends string>(name: string, help: string, labelNames: Label[] = []): Counter<Label> {
    const all: [labels: LabelValues<Label>, value: number][] = [];
    const root: Branch<Label> = { byValue: new Map() };
    this.totals(name, help, labelNames, () => all);
    return {
      inc(labels = {}, amount = 1) {
        let branch = root;
        for (const label of labelNames) {
          const next = branch.byValue.get(labels[label]);
          if (next) branch = next;
          else {
            const added = { byValue: new Map() };
            branch.byValue.set(labels[label], added);
            branch = added;
          }
        }
        if (branch.series) branch.series[1] += amount;
        else {
          branch.series = [labels, amount];
          all.push(branch.series);
        }
      },
    };
  }

  histogram<Label extends string>(
    name: string,
    help: string,
    labelNames: Label[],
    buckets: number[],
  ): Observe<Label> {
    let histogram: Histogram<Label> | undefined;
    this.#unregistered.push(({ Histogram }, registers) => {
      histogram = new Histogram({ name, help, labelNames, buckets, registers });
    });
    return (labels, value) => {
      if (histogram) return histogram.observe(labels, value);
      void this.prepare().then(() => histogram?.observe(labels, value));
    };
  }

  gauge(name: string, help: string, read: () => number): void {
    this.gauges(name, help, [], () => [[{}, read()]]);
  }

  gauges<Label extends string>(
    name: string,
    help: string,
    labelNames: Label[],
    read: ReadSeries<Label>,
  ): void {
    this.#unregistered.push(({ Gauge }, registers) => {
      const collect = async (): Promise<void> => {
        const all = await read();
        gauge.reset();
        for (const [labels, value] of all) gauge.set(labels, value);
      };
      const gauge = new Gauge({ name, help, labelNames, registers, collect });
    });
  }

  /** A counter of what is counted elsewhere. Series with the same labels are added up. */
  totals<Label extends string>(
    name: string,
    help: string,
    labelNames: Label[],
    read: ReadSeries<Label>,
  ): void {
    this.#unregistered.push(({ Counter }, registers) => {
      const collect = async (): Promise<void> => {
        const all = await read();
        counter.reset();
        for (const [labels, value] of all) counter.inc(labels, value);
      };
      const counter = new Counter({ name, help, labelNames, registers, collect });
    });
  }

  async #load(): Promise<Registry> {
    const library = await import("prom-client");
    this.#registry ??= new library.Registry();
    for (const register of this.#unregistered.splice(0)) register(library, [this.#registry]);
    return this.#registry;
  }
}

/** One series for each of the values, with the number of items that have it, so that none is missing at 0. */
export function countBy<Label extends string>(
  label: Label,
  values: readonly string[],
  items: readonly Readonly<Record<Label, string>>[],
): Series<string>[] {
  return values.map((value) => [{ [label]: value }, items.filter((item) => item[label] === value).length]);
}
