import { closeSync, existsSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { FolderRestorer } from "../../../lib/instance/folder-restorer.ts";
import { settleIdentity } from "../../../lib/instance/identity.ts";
import { StateFolder } from "../../../lib/instance/state-folder.ts";
import { loadOperatingSystem } from "../../../lib/os/load.ts";
import { scratchFolder } from "../../../test/support/folders.ts";
import { until } from "../../../test/support/until.ts";
import { Driver } from "../state/driver.ts";
import { Store } from "../state/store.ts";
import { StateKeeper } from "./state-keeper.ts";

const onLinux = test.runIf(process.platform === "linux");

/** A real state folder, whose keeper ticks only when the test says so. */
async function keeping() {
  const os = await loadOperatingSystem();
  const project = scratchFolder();
  const configFile = join(project, "heartwood.yaml");
  writeFileSync(configFile, "");
  const folder = StateFolder.create(join(project, ".heartwood"), os);
  const restorer = new FolderRestorer(folder, os.lock(folder.lockFile));
  settleIdentity(folder, { taken: [] });
  folder.ensureSecret();
  folder.writeInstance({ bind: "127.0.0.1", basePort: 7700, configFile });
  const store = new Store(folder.database("supervisor"));
  const keeper = new StateKeeper({
    ...{ folder, os, restorer, store },
    service: { endpoints: { peers: {} } },
    driver: new Driver(store),
    applied: { config: { root: { kind: "supervisor", children: [] }, pools: [], jobs: [] } },
    journal: { notice() {} },
  });
  vi.stubEnv("XDG_STATE_HOME", scratchFolder());
  onTestFinished(() => {
    vi.useRealTimers().unstubAllEnvs();
    keeper.finish();
    store.close();
    closeSync(restorer.lockFd);
  });
  const untilIdle = () =>
    until("it stays idle from one look to the next", () => keeper.isIdle || void keeper.tick());
  await untilIdle();
  /** The next tick comes this long after the project's folder last changed. */
  const tickAfter = (delayMs) => {
    vi.useFakeTimers({ toFake: ["Date"], now: statSync(project).ctimeMs + delayMs });
    return keeper.tick();
  };
  return { folder, configFile, keeper, untilIdle, tickAfter };
}

onLinux("a project that is being deleted does not get its state folder back", async () => {
  const { folder, configFile, tickAfter } = await keeping();
  rmSync(folder.path, { recursive: true });
  tickAfter(50);
  rmSync(configFile);
  const reasons = Array.from({ length: 10 }, (_, second) => tickAfter(1000 * (second + 1)));
  expect(existsSync(folder.path)).toBe(false);
  expect(reasons.at(-1)).toBe("its config and its state folder are gone");
});

onLinux("a project that keeps changing puts off the repair for one tick only", async () => {
  const { folder, keeper, tickAfter } = await keeping();
  rmSync(folder.path, { recursive: true });
  tickAfter(50);
  tickAfter(50);
  expect(keeper.ownsFolder).toBe(true);
});

onLinux.for(["supervisor.db", "tokens.json"])("damage to %s ends the idle time", async (name) => {
  const { folder, keeper, untilIdle } = await keeping();
  folder.write("tokens.json", "{}");
  await until("the new file is seen", () => !keeper.isIdle);
  await untilIdle();
  truncateSync(join(folder.path, name));
  await until("the damage is seen", () => !keeper.isIdle);
});
