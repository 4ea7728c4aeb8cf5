import { messageOf } from "../errors.ts";
import type { ServiceName } from "../instance/endpoints.ts";
import { StateFolder } from "../instance/state-folder.ts";
import { Service } from "./service.ts";

/** What a service logs once it answers. The supervisor waits for it, and so need not poll. */
export const READY_MESSAGE = "serving";

/** Starts a service's parts, and returns what flushes and frees them once its listeners have closed. */
export type StartService = (service: Service) => Promise<() => void | Promise<void>>;

/** The whole `main` of a service that the supervisor spawns. Its one argument is the state folder. */
export async function runService(name: ServiceName, start: StartService): Promise<void> {
  try {
    const folder = new StateFolder(process.argv[2] ?? "");
    const endpoints = folder.readInstance();
    if (!endpoints) throw new Error("its argument must be the state folder of a running instance");
    const service = new Service({ name, folder, endpoints, output: process.stdout });
    const stopped = new Promise((resolve) => process.on("SIGTERM", resolve).on("SIGINT", resolve));
    const finish = await start(service);
    service.log.info(READY_MESSAGE);
    await stopped;
    await service.close();
    await finish();
    process.exit(0);
  } catch (error) {
    console.error(`${name}: ${messageOf(error)}`);
    process.exit(1);
  }
}
