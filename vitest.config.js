import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["{cli,lib,sdk,services,test}/**/*.test.ts"],
    // Real processes on a busy machine: these bound a hang, they do not measure speed.
    testTimeout: 120_000,
    hookTimeout: 60_000,
    // Most tests wait on child processes, so more files than cores can run at once.
    maxWorkers: 3,
    // No module keeps state of its own, so the files can share what has been loaded.
    isolate: false,
  },
});
