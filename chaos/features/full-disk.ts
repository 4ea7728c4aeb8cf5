import { ProblemKind } from "../../gen/heartwood/supervisor/v1/problems_pb.ts";
import { sleep } from "../../lib/async/wait.ts";
import { DISK, RARE_FAULTS_AFTER_MS } from "../scenario.ts";
import type { SmallDisk } from "../small-disk.ts";
import type { Context } from "./context.ts";

const REFILL_MS = 250;

/** Keeps the state folder's disk full until `check` says so, and for a while longer. All the other rules hold meanwhile. */
export async function fullDisk(context: Context, disk: SmallDisk): Promise<void> {
  const { sandbox, injector, poller, random, until, repeat, say, count, calm, lastCall } = context;

  await sleep(RARE_FAULTS_AFTER_MS + random.between(0, 60_000), lastCall);
  await repeat(60_000, 180_000, async () => {
    // On a full disk the journal is in the supervisor's memory, so its end would take the reasons for restarts with it.
    const release = await until("the supervisor can be spared", () => injector.spareSupervisor());
    const atMs = Date.now();
    sandbox.note({ kind: "break", path: DISK, atMs });
    say("the disk is full");
    await until("check says that the disk is full", () => {
      disk.fill();
      return poller.listedAtMs(ProblemKind.DISK_FULL) >= atMs;
    });
    for (let round = random.between(0, 80); round > 0 && !calm.aborted; round--) {
      disk.fill();
      await sleep(REFILL_MS, calm);
    }
    disk.free();
    const freedAtMs = Date.now();
    sandbox.note({ kind: "mend", path: DISK, atMs: freedAtMs });
    say("the disk has room again");
    await until("check no longer says that the disk is full", () =>
      poller.hasCleared(ProblemKind.DISK_FULL, freedAtMs),
    );
    release();
    count("full disks");
  });
}
