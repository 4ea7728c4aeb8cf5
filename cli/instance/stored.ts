// An instance that is not running, which answers what it can from its state folder. Nothing there is locked or changed.
import { existsSync } from "node:fs";
import type { DescService } from "@bufbuild/protobuf";
import { IncidentState, RestartService } from "../../gen/heartwood/restart/v1/restart_pb.ts";
import type { SupervisorService } from "../../gen/heartwood/supervisor/v1/supervisor_pb.ts";
import { messageOf } from "../../lib/errors.ts";
import type { ServiceName } from "../../lib/instance/endpoints.ts";
import { importFile } from "../../lib/instance/import-file.ts";
import { moduleFile, thisInstallation } from "../../lib/instance/installation.ts";
import type { StateFolder } from "../../lib/instance/state-folder.ts";
import type { StoredRestartManager, StoredSupervisor } from "../../lib/instance/stored.ts";
import type { Client } from "../../lib/rpc/client.ts";
import type { Handlers } from "../../lib/rpc/handlers.ts";
import { asOwnError, localClient } from "../../lib/rpc/local.ts";
import { notRunning } from "../connection.ts";
import { CommandError } from "../exit.ts";
import { inert } from "../output/terminal.ts";

const INCIDENTS_EXPLAINED = 20;

async function openAs<T>(name: "supervisor" | "restart-manager", folder: StateFolder): Promise<T> {
  const module = await importFile(moduleFile(thisInstallation(), `stored-${name}`));
  return (module as { open(stateDir: string): T }).open(folder.path);
}

export class StoredInstance {
  readonly folder: StateFolder;
  readonly #supervisor: StoredSupervisor;
  readonly #scope: "admin" | "read";
  #restartManager: Promise<StoredRestartManager> | undefined;

  private constructor(folder: StateFolder, supervisor: StoredSupervisor, scope: "admin" | "read") {
    this.folder = folder;
    this.#supervisor = supervisor;
    this.#scope = scope;
  }

  /** Undefined if no instance has run in the folder. With the scope `read`, the logs are masked. */
  static async open(folder: StateFolder, scope: "admin" | "read"): Promise<StoredInstance | undefined> {
    if (!existsSync(folder.database("supervisor"))) return undefined;
    // The services run with --no-warnings too, since Node.js 22 calls its SQLite experimental.
    process.removeAllListeners("warning");
    const supervisor = await openAs<StoredSupervisor | undefined>("supervisor", folder);
    return supervisor && new StoredInstance(folder, supervisor, scope);
  }

  get summary(): Pick<StoredSupervisor, "ending" | "hasShutDown" | "paths"> {
    return this.#supervisor;
  }

  /** What every answer must come with. */
  get notice(): string {
    return `Heartwood is not running, so this is read from ${this.folder.path}. ${this.#supervisor.ending}`;
  }

  checkPath(path: string): void {
    try {
      this.#supervisor.checkPath(path);
    } catch (error) {
      throw asOwnError(error);
    }
  }

  /** A call that needs a running instance fails as it does when there is none. */
  async client<Service extends DescService>(name: ServiceName, service: Service): Promise<Client<Service>> {
    const handlers = (await this.#handlersOf(name)) as Partial<Handlers<Service>>;
    return localClient(service, handlers, { scope: this.#scope }, () => notRunning(this.folder));
  }

  async #handlersOf(name: ServiceName): Promise<object> {
    if (name === "supervisor") return { ...this.#supervisor.handlers, explainChild: this.#explain };
    if (name !== "restart-manager") return {};
    if (!existsSync(this.folder.database(name)))
      throw new CommandError(
        `${this.folder.database(name)} does not exist; a restart-manager that runs apart keeps the incidents in its own state folder`,
      );
    this.#restartManager ??= openAs<StoredRestartManager>(name, this.folder);
    return (await this.#restartManager).handlers;
  }

  /** Adds what a running supervisor would ask the restart-manager for. */
  readonly #explain: Handlers<typeof SupervisorService>["explainChild"] = async (request, context) => {
    const explanation = await this.#supervisor.handlers.explainChild(request, context);
    if (request.run !== 0) return explanation;
    try {
      const { path } = request;
      const client = await this.client("restart-manager", RestartService);
      const { incidents } = await client.listIncidents({
        path,
        state: IncidentState.OPEN,
        pageSize: INCIDENTS_EXPLAINED,
      });
      return { ...explanation, incidents, mutes: (await client.listMutes({ path })).mutes };
    } catch (error) {
      console.error(`heartwood: its incidents are left out, because ${inert(messageOf(error))}`);
      return explanation;
    }
  };
}
