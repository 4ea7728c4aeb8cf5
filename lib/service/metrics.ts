import { Counter, Gauge, type LabelValues, Registry } from "prom-client";

type Series<Label extends string> = readonly [labels: LabelValues<Label>, value: number];

/** Gives all of a metric's series at a scrape. One that it no longer gives is dropped. */
type ReadSeries<Label extends string> = () => Series<NoInfer<Label>>[] | Promise<Series<NoInfer<Label>>[]>;

/** A service's metrics. All but those of `counter` are read from its state at each scrape. */
export class Metrics extends Registry {
  readonly #restricted = new Set<string>();

  /** Keeps these metrics from a scrape that has no token, since they quote amounts of money or the like. */
  restrict(...names: string[]): void {
    for (const name of names) this.#restricted.add(name);
  }

  /** As `metrics`, less those that are restricted. */
  async unrestricted(): Promise<string> {
    const names = this.getMetricsAsArray().map(({ name }) => name);
    const open = names.filter((name) => !this.#restricted.has(name));
    return `${(await Promise.all(open.map((name) => this.getSingleMetricAsString(name)))).join("\n\n")}\n`;
  }

  counter<Label extends string>(name: string, help: string, labelNames: Label[] = []): Counter<Label> {
    return new Counter({ name, help, labelNames, registers: [this] });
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
    const collect = async (): Promise<void> => {
      const all = await read();
      gauge.reset();
      for (const [labels, value] of all) gauge.set(labels, value);
    };
    const gauge = new Gauge({ name, help, labelNames, registers: [this], collect });
  }

  /** A counter of what is counted elsewhere. Series with the same labels are added up. */
  totals<Label extends string>(
    name: string,
    help: string,
    labelNames: Label[],
    read: ReadSeries<Label>,
  ): void {
    const collect = async (): Promise<void> => {
      const all = await read();
      counter.reset();
      for (const [labels, value] of all) counter.inc(labels, value);
    };
    const counter = new Counter({ name, help, labelNames, registers: [this], collect });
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
