import { existsSync, realpathSync } from "node:fs";
import { normalize, resolve } from "node:path";

/**
 * A path of the config, from the config's folder. If that folder is a link, `..` starts from where the link leads, as it
 * does for the child itself, unless what it names exists only beside the link.
 */
export function resolveIn(folder: string, path: string): string {
  const [climb] = /^(\.\.([\\/]|$))+[^\\/]*/.exec(normalize(path)) ?? [];
  if (climb === undefined || !existsSync(folder)) return resolve(folder, path);
  const real = realpathSync(folder);
  const isBesideLink = !existsSync(resolve(real, climb)) && existsSync(resolve(folder, climb));
  return resolve(isBesideLink ? folder : real, path);
}

/** Whether an address of `listen` is a socket's path, and not a port. */
export function isSocketPath(address: string): boolean {
  return address.includes("/") || address.endsWith(".sock");
}
