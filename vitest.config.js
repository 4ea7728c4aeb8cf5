import { defineConfig } from "vitest/config";

const machines = "test/machines/**/*.test.ts";
/** It takes over five minutes in an emulated machine, so it runs only when it is asked for. */
const systemd = "test/machines/systemd.test.ts";

/** Their children are shell scripts, and they look at processes through /proc. */
const forLinux = process.platform === "linux" ? [] : ["test/{e2e,conformance}/**", "chaos/**"];
if (forLinux.length > 0)
  console.warn(
    `Skipped ${forLinux.join(" and ")}: they need Linux. See docs/reference/platforms.md for what runs here.`,
  );

export default defineConfig(({ mode }) => ({
  test: {
    ...(mode === "machines"
      ? { include: [machines], exclude: process.env.HEARTWOOD_TEST_SYSTEMD ? [] : [systemd] }
      : {
          include: ["{chaos,cli,dashboard,launcher,lib,sdk,services,test}/**/*.test.ts"],
          exclude: [machines, ...forLinux],
        }),
    // Real processes on a busy machine: these bound a hang, they do not measure speed.
    testTimeout: 120_000,
    hookTimeout: 60_000,
    // Most tests wait on child processes, so more files than cores can run at once.
    maxWorkers: 3,
    // No module keeps state of its own, so the files can share what has been loaded.
    isolate: false,
  },
}));
