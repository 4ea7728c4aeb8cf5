import type { RedisServer } from "../redis-server.ts";
import { ORDERED, ORDERED_IN_REDIS } from "../scenario.ts";
import type { SmallDisk } from "../small-disk.ts";
import type { Feature } from "./context.ts";
import { fullDisk } from "./full-disk.ts";
import { killedServer, requests, stalledServer } from "./held-socket.ts";
import { hooks } from "./hooks.ts";
import { modelWork } from "./model-work.ts";
import { redisOutages } from "./redis.ts";
import { scaling } from "./scaling.ts";
import { spending } from "./spending.ts";
import { terminal } from "./terminal.ts";
import { upgrades } from "./upgrades.ts";

/** What a run may have to do without. */
export interface Equipment {
  readonly redis: RedisServer | undefined;
  readonly disk: SmallDisk | undefined;
}

/** Each keeps its place in the list, from which its seed follows, whether or not the others are there. */
export function featuresOf({ redis, disk }: Equipment, spareServices: boolean): (Feature | undefined)[] {
  return [
    scaling,
    (context) => modelWork(context, ORDERED),
    requests,
    stalledServer,
    terminal,
    hooks,
    spending,
    redis && ((context) => modelWork(context, ORDERED_IN_REDIS)),
    redis && ((context) => redisOutages(context, redis)),
    disk && ((context) => fullDisk(context, disk)),
    spareServices ? undefined : upgrades,
    killedServer,
  ];
}
