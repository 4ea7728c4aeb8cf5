import { expect, test } from "vitest";
import { connect, migrate } from "../../../../lib/storage/database.ts";
import { SCHEMA } from "./schema.ts";

test("after a salvage, the groups and checkpoints agree with the tasks that are left", () => {
  const database = connect(":memory:");
  migrate(database, SCHEMA.migrations);
  database.exec(`
    INSERT INTO tasks (seq, tag, pool, state, rank, name, priority, payload_bytes, created_ms, group_name, checkpoint_bytes)
    VALUES (1, 1, 'p', 'running', 0, 't', 0, 1, 0, 'g', 1), (2, 1, 'p', 'queued', 0, 't', 3, 1, 0, 'g', NULL),
      (3, 1, 'p', 'queued', 0, 't', 0, 1, 0, 'lost', 1);
    INSERT INTO payloads VALUES (1, '1'), (2, '1');
    INSERT INTO checkpoints VALUES (3, '1');
    ${SCHEMA.afterSalvage}`);
  const rows = (sql) => database.prepare(sql).all();
  expect(rows("SELECT * FROM groups")).toMatchObject([{ name: "g", queued: 1, active: 1, rank: -3 }]);
  expect(rows("SELECT seq FROM checkpoints UNION SELECT seq FROM tasks WHERE checkpoint_bytes")).toEqual([]);
});
