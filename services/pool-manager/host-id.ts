import { createHash } from "node:crypto";
import { hostname } from "node:os";
import { attempt } from "../../lib/errors.ts";
import { hashOf } from "../../lib/instance/state-folder.ts";
import type { Service } from "../../lib/service/service.ts";

const FILE = "host-id";

/**
 * Tells this pool-manager from the others on a shared queue. It is stored, because a service that runs apart is given
 * only the present secret, and must keep its id when that is replaced. A copy of the folder gets another id.
 */
export function hostIdOf({ folder, seed }: Service, database: string): string {
  const place = `${hostname()} ${database}`;
  const [, storedPlace, storedId] = /^(\w+) ([\w-]{43})\n$/.exec(folder.read(FILE) ?? "") ?? [];
  if (storedPlace === hashOf(place) && storedId) return storedId;
  const id = createHash("sha256").update(`${place} ${seed}`).digest("base64url");
  attempt(() => folder.write(FILE, `${hashOf(place)} ${id}\n`));
  return id;
}
