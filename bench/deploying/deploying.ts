// Web servers under load: the requests that fail while they are replaced, and what their manager costs in throughput.
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { median, type Row, type Targets } from "../report.ts";
import { nowMs, Sandbox } from "../sandbox.ts";
import { APPS, type App } from "./apps.ts";
import { bare, DEPLOYERS, type Deployer, type Runner, type Site } from "./deployers.ts";
import { failedIn, request, sendDuring } from "./load.ts";

const RESTARTS = 20;
/** How long the load goes on after a broken reload or a kill, since the harm may come after the command has returned. */
const AFTERMATH_MS = 2000;
const START_PATIENCE_MS = 60_000;
const ROUNDS = 15;
const ROUND_MS = 400;
const MODES = [
  { name: "keep-alive", keepAlive: true },
  { name: "new connections", keepAlive: false },
] as const;
type Mode = (typeof MODES)[number];

/** Each is given a site that works. */
const UPSETS: Readonly<Record<string, (deployer: Deployer, site: Site) => Promise<unknown>>> = {
  async [`${RESTARTS} restarts`](deployer, site) {
    for (let count = 0; count < RESTARTS; count++) await deployer.restart(site);
    await untilServing(site);
  },
  async "a broken reload"(deployer, site) {
    site.app.write(site.sandbox, "broken");
    await deployer.reload(site, 1).catch(() => {});
    await sleep(AFTERMATH_MS);
  },
  async "a kill of the supervisor"(deployer, site) {
    await deployer.crash(site);
    await sleep(AFTERMATH_MS);
  },
};

const failuresLabel = (app: App, upset: string, mode: Mode): string =>
  `${app.name}, ${mode.name}: failed in ${upset}`;
const throughputLabel = (app: App, mode: Mode): string => `${app.name}, ${mode.name}: throughput`;

export const DEPLOYING_TARGETS: Targets = Object.fromEntries(
  APPS.flatMap((app) =>
    MODES.flatMap((mode) => [
      ...Object.keys(UPSETS).map((upset) => [failuresLabel(app, upset, mode), { must: { figure: 0 } }]),
      [throughputLabel(app, mode), { must: { times: 0.9, of: bare.name }, aim: { times: 1, of: bare.name } }],
    ]),
  ),
);

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

async function untilServing({ app, port }: Site): Promise<void> {
  for (const giveUpAtMs = nowMs() + START_PATIENCE_MS; await request(port); await sleep(20))
    if (nowMs() > giveUpAtMs) throw new Error(`${app.name} does not answer on port ${port}`);
}

function withSite<T>(
  scratch: string,
  runner: Runner,
  { app, copies }: Pick<Site, "app" | "copies">,
  measure: (site: Site) => Promise<T>,
): Promise<T> {
  return Sandbox.use(scratch, async (sandbox) => {
    const site = { sandbox, app, copies, port: await freePort() };
    app.prepare?.(sandbox);
    app.write(sandbox, "working");
    await runner.start(site);
    await untilServing(site);
    return measure(site);
  });
}

type Figures = [label: string, figure: number][];

/** Both kinds of client send at the same time, and are counted apart. */
async function countFailures(deployer: Deployer, site: Site): Promise<Figures> {
  const figures: Figures = [];
  for (const [upset, happen] of Object.entries(UPSETS)) {
    const during = happen(deployer, site);
    const count = async (mode: Mode): Promise<[string, number]> => {
      const tally = await sendDuring(site.port, { ...mode, clients: 4, pauseMs: 10 }, during);
      const label = failuresLabel(site.app, upset, mode);
      const reasons = [...tally.failures].map(([reason, times]) => `, ${times} × ${reason}`).join("");
      console.error(`${deployer.name}: ${label}: ${failedIn(tally)} of ${tally.sent}${reasons}`);
      return [label, failedIn(tally)];
    };
    figures.push(...(await Promise.all(MODES.map(count))));
    if (upset !== "a broken reload") continue;
    site.app.write(site.sandbox, "working");
    await deployer.reload(site, 2);
    await untilServing(site);
  }
  return figures;
}

async function answersPerSecond({ port }: Site, mode: Mode): Promise<number> {
  const startedAtMs = nowMs();
  const tally = await sendDuring(port, { ...mode, clients: 16, pauseMs: 0 }, sleep(ROUND_MS));
  return ((tally.sent - failedIn(tally)) * 1000) / (nowMs() - startedAtMs);
}

/** All the runners serve at once and take the load in turn, so that a slow minute of the machine slows each alike. */
async function compareThroughput(
  scratch: string,
  app: App,
  note: (runner: Runner, figures: Figures) => void,
  sites: ReadonlyMap<Runner, Site> = new Map(),
): Promise<void> {
  const next = [...DEPLOYERS, bare][sites.size];
  if (next)
    return withSite(scratch, next, { app, copies: 1 }, (site) =>
      compareThroughput(scratch, app, note, new Map([...sites, [next, site]])),
    );
  for (const mode of MODES) {
    const rates = new Map([...sites.keys()].map((runner): [Runner, number[]] => [runner, []]));
    for (let round = 0; round <= ROUNDS; round++)
      for (const [runner, site] of sites) rates.get(runner)?.push(await answersPerSecond(site, mode));
    // The first round warms up the server and the client.
    for (const [runner, all] of rates) note(runner, [[throughputLabel(app, mode), median(all.slice(1))]]);
  }
}

export async function measureDeploying(scratch: string): Promise<Row[]> {
  const rows = new Map<string, Row>();
  const noteAs = (unit: string, better: Row["better"]) => (runner: Runner, figures: Figures) => {
    for (const [label, figure] of figures)
      rows.set(label, {
        label,
        unit,
        better,
        figures: { ...rows.get(label)?.figures, [runner.name]: figure },
      });
  };
  for (const app of APPS) {
    // A replacement is mostly waiting, so the tools can go through theirs at the same time.
    const counted = DEPLOYERS.map(async (deployer) => {
      const count = (site: Site): Promise<Figures> => countFailures(deployer, site);
      return [deployer, await withSite(scratch, deployer, { app, copies: 2 }, count)] as const;
    });
    for (const [deployer, figures] of await Promise.all(counted)) noteAs("", "lower")(deployer, figures);
    await compareThroughput(scratch, app, noteAs("/s", "higher"));
  }
  return [...rows.values()];
}
