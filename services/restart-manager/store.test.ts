import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { SILENT_LOG } from "../../lib/service/log.ts";
import { connectBriefly, migrate, pragma } from "../../lib/storage/database.ts";
import { removeFolder } from "../../test/support/folders.ts";
import { MIGRATIONS, Store } from "./store.ts";

test.each([
  [1, "incidents"],
  [2, "mutes"],
])("a database of format %i with a garbled row in %s is rebuilt without that row", (format, table) => {
  const folder = mkdtempSync(join(tmpdir(), "heartwood-test-"));
  onTestFinished(() => removeFolder(folder));
  const file = join(folder, "db");
  const damaged = connectBriefly(file);
  migrate(damaged, MIGRATIONS.slice(0, format));
  if (format === 1) damaged.exec("INSERT INTO sinks (key, value) VALUES ('sink', 'true')");
  damaged.exec(`PRAGMA ignore_check_constraints = ON;
    INSERT INTO ${table} (key, value) VALUES ('whole', '{}'), ('garbled', '{"a')`);
  damaged.close();

  const store = new Store(file, SILENT_LOG);
  expect(store.database.hasLost).toBe(true);
  expect(pragma(store.database, "user_version")).toBe(MIGRATIONS.length);
  expect([...store.table(table).rows.keys()]).toEqual(["whole"]);
  store.close();
});
