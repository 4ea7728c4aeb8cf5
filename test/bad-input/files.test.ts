// The readers of other tools' configs, and of our own files that are not databases.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { CommandError } from "../../cli/exit.ts";
import { importConfig } from "../../cli/import/import.ts";
import { readChecked, writeChecked } from "../../lib/access/token-file.ts";
import { Reserve, readReserve } from "../../services/supervisor/state/reserve.ts";
import { ROOT } from "../support/project.ts";
import { BUG, damaged, forAll, SEED, TIMEOUT_MS } from "./property.ts";

const folder = mkdtempSync(join(tmpdir(), "heartwood-test-"));
afterAll(() => rmSync(folder, { recursive: true }));

const sample = (path) => [basename(path), readFileSync(join(ROOT, "test/import/samples", path))];
/** As JSON, since a .js file is executed. */
const PM2 = {
  apps: [
    { name: "a", script: "a.js", args: "-v 'x y'", instances: 2, env: { A: 1 }, max_memory_restart: "1G" },
    { script: "b.py", cron_restart: "0 3 * * *", autorestart: false, watch: ["src"], kill_timeout: 3000 },
  ],
};

describe(`SEED=${SEED}`, { timeout: TIMEOUT_MS }, () => {
  test.for([
    sample("compose/process-compose.yaml"),
    sample("procfile/Procfile"),
    sample("supervisord/supervisord.conf"),
    ["ecosystem.json", Buffer.from(JSON.stringify(PM2, null, 1))],
  ])("a damaged %s is imported, or refused by name", async ([name, whole]) => {
    const file = join(folder, name);
    await forAll(damaged(fc.constant(whole)), 30, (bytes) => {
      writeFileSync(file, bytes);
      try {
        expect(importConfig(file, {}).notes.join("\n")).not.toMatch(BUG);
      } catch (error) {
        if (!(error instanceof CommandError)) throw error;
        expect(error.message).toContain(folder);
        expect(error.message).not.toMatch(BUG);
      }
    });
  });

  test("a damaged token file gives what was written, or nothing", async () => {
    const value = { revision: 7, tokens: [{ id: "a" }] };
    let whole: string;
    writeChecked({ write: (_, text) => (whole = text) }, "tokens", value);
    await forAll(damaged(fc.constant(Buffer.from(whole))), 300, (bytes) => {
      if (/"format":[2-9]/.test(String(bytes))) return;
      expect(readChecked({ read: () => String(bytes) }, "tokens") ?? value).toEqual(value);
    });
  });

  test("a damaged reserve gives what was written, or nothing", async () => {
    const file = join(folder, "reserve");
    const reserve = new Reserve(file);
    for (const text of ["first", "second"]) reserve.write(text, false);
    const written = { number: 2, text: "second" };
    const slot = readFileSync(file).subarray(0, 64);
    await forAll(damaged(fc.constant(slot)), 100, (bytes) => {
      writeFileSync(file, bytes);
      expect(readReserve(file) ?? written).toEqual(written);
    });
  });
});
