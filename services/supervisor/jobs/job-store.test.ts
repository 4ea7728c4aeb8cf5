import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { removeFolder } from "../../../test/support/folders.ts";
import { Store } from "../state/store.ts";
import { newState } from "./core/model.ts";
import { noteEntry } from "./core/runs.ts";
import { JobStore, KEPT_RUNS } from "./job-store.ts";

test("the stored history is bounded, counts skips in one entry, and goes with its job", () => {
  const folder = mkdtempSync(join(tmpdir(), "heartwood-jobs-"));
  const store = new Store(join(folder, "supervisor.db"));
  onTestFinished(() => {
    store.close();
    removeFolder(folder);
  });
  const jobStore = new JobStore(store);
  const outcomes = [...Array(80).fill("failed"), ...Array(80).fill("skipped")];
  for (const [wallMs, outcome] of outcomes.entries())
    jobStore.apply(
      "a",
      noteEntry(jobStore.states.get("a") ?? newState("", 0), null, { outcome, detail: "" }, wallMs),
    );
  store.flush();

  const past = new JobStore(store).pastOf("a");
  expect(past).toHaveLength(KEPT_RUNS);
  expect(past.slice(-2)).toMatchObject([
    { outcome: "failed", number: 80 },
    { outcome: "skipped", count: 80 },
  ]);
  jobStore.remove("a");
  store.flush();
  expect(store.query("SELECT key FROM entries")).toEqual([]);
});
