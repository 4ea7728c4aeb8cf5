import { readFileSync } from "node:fs";
import { stringify } from "yaml";
import type { Sandbox } from "../sandbox.ts";
import { command as heartwoodCommand } from "../supervising/managers/heartwood.ts";
import { command as pm2Command } from "../supervising/managers/pm2.ts";
import type { App } from "./apps.ts";

export interface Site {
  readonly sandbox: Sandbox;
  readonly app: App;
  readonly port: number;
  /** How many copies of a Node.js app share the port. */
  readonly copies: number;
}

export interface Runner {
  readonly name: string;
  start(site: Site): Promise<unknown>;
}

/** Each tool is set up as its manual advises for a deployment with no downtime. */
export interface Deployer extends Runner {
  restart(site: Site): Promise<unknown>;
  /** Gives the app another VERSION in its environment. It may reject if that version does not start. */
  reload(site: Site, version: number): Promise<unknown>;
  /** Kills the tool's main process, and does what brings it back. */
  crash(site: Site): Promise<unknown>;
}

function writeConfig({ sandbox, app, port, copies }: Site, version: number): void {
  const web = {
    command: app.command(sandbox),
    env: { VERSION: version },
    listen: port,
    replace: "start_first",
    replicas: app.isNode && copies > 1 ? copies : undefined,
  };
  sandbox.write("heartwood.yaml", stringify({ children: { web } }));
}

const heartwood: Deployer = {
  name: "Heartwood",
  start(site) {
    writeConfig(site, 0);
    return heartwoodCommand(site.sandbox, "up", "-d");
  },
  restart: ({ sandbox }) => heartwoodCommand(sandbox, "restart", "web"),
  reload(site, version) {
    writeConfig(site, version);
    return heartwoodCommand(site.sandbox, "reload");
  },
  async crash({ sandbox }) {
    const { children } = JSON.parse(await heartwoodCommand(sandbox, "status", "system/supervisor", "--json"));
    process.kill(children[0].pid, "SIGKILL");
  },
};

function writeApps({ sandbox, app, port, copies }: Site, version: number): void {
  const [program, ...args] = app.command(sandbox);
  const how = app.isNode
    ? { script: args[0], exec_mode: "cluster", instances: copies }
    : { script: program, args, interpreter: "none" };
  const web = { name: "web", ...how, vizion: false, env: { PORT: port, VERSION: version } };
  sandbox.write("apps.json", JSON.stringify({ apps: [web] }));
}

const pm2: Deployer = {
  name: "PM2",
  start(site) {
    writeApps(site, 0);
    return pm2Command(site.sandbox, "start", "apps.json");
  },
  restart: ({ sandbox }) => pm2Command(sandbox, "reload", "web"),
  reload(site, version) {
    writeApps(site, version);
    return pm2Command(site.sandbox, "reload", "apps.json", "--update-env");
  },
  crash({ sandbox }) {
    process.kill(Number(readFileSync(sandbox.path("pm2", "pm2.pid"), "utf8")), "SIGKILL");
    return pm2Command(sandbox, "start", "apps.json");
  },
};

/** It has a session of its own, as under a manager, since Linux may share the CPU out by session. */
export const bare: Runner = {
  name: "Bare",
  start: async ({ sandbox, app, port }) =>
    sandbox.launch("setsid", ["env", `PORT=${port}`, ...app.command(sandbox)]),
};

export const DEPLOYERS = [heartwood, pm2];
