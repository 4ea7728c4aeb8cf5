import { readChecked, TOKEN_FILE, type TokenState } from "../access/token-file.ts";
import { messageOf } from "../errors.ts";
import type { ServiceName } from "../instance/endpoints.ts";
import { settleHeap } from "../instance/settle.ts";
import { StateFolder } from "../instance/state-folder.ts";
import { ARGS_VARIABLE, type ServiceArgs } from "./args.ts";
import { LISTENERS_VARIABLE, type Listeners } from "./listeners.ts";
import { Service, type ServiceSettings } from "./service.ts";
import { keepTokenCopy, shareTokenFile } from "./token-sources.ts";
import { TokenStream } from "./token-stream.ts";

/** What a service logs once it answers. The supervisor waits for it, and so need not poll. */
export const READY_MESSAGE = "serving";

/** Starts a service's parts, and returns what flushes and frees them once its listeners have closed. */
export type StartService = (service: Service) => Promise<() => void | Promise<void>>;

/** The supervisor gives a service one argument, the state folder. `heartwood service` gives it args. */
function settingsOf(): Omit<ServiceSettings, "name" | "output"> & Pick<ServiceArgs, "secretFile"> {
  const args = process.env[ARGS_VARIABLE];
  if (args !== undefined) {
    delete process.env[ARGS_VARIABLE];
    const { stateDir, endpoints, secret, secretFile } = JSON.parse(args) as ServiceArgs;
    return { folder: new StateFolder(stateDir), endpoints, secret, secretFile, stamped: true };
  }
  const folder = new StateFolder(process.argv[2] ?? "");
  const endpoints = folder.readInstance();
  if (!endpoints) throw new Error("its argument must be the state folder of a running instance");
  const listeners = JSON.parse(process.env[LISTENERS_VARIABLE] ?? "{}") as Listeners;
  delete process.env[LISTENERS_VARIABLE];
  return { folder, endpoints, listeners, seed: readChecked<TokenState>(folder, TOKEN_FILE)?.seed };
}

/** The whole `main` of each service but the supervisor. */
export async function runService(name: ServiceName, start: StartService): Promise<void> {
  try {
    const settings = settingsOf();
    const service = new Service({ name, ...settings, output: process.stdout });
    const stopped = new Promise((resolve) => process.on("SIGTERM", resolve).on("SIGINT", resolve));
    const isApart = settings.secret !== undefined;
    const source = isApart ? keepTokenCopy(service, settings.secretFile) : shareTokenFile(service);
    const stream = new TokenStream(service, source);
    if (isApart) void stream.reportLosses();
    const heard = stream.start();
    // Its own copy lacks what was revoked while it was down.
    if (isApart) await heard;
    const finish = await start(service);
    service.log.info(READY_MESSAGE);
    void settleHeap();
    await stopped;
    await service.close();
    await finish();
    process.exit(0);
  } catch (error) {
    console.error(`${name}: ${messageOf(error)}`);
    process.exit(1);
  }
}
