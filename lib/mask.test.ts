import { expect, test } from "vitest";
import { maskOf } from "./mask.ts";

test("a secret is hidden, and the folder and address around it stay readable", () => {
  const mask = maskOf({ "/srv/agents": "PWD", "127.0.0.1": "PGHOST", hunter2hunter2: "PGPASSWORD" });
  expect(mask("/srv/agents/app.py: hunter2hunter2 refused at 127.0.0.1")).toBe(
    "/srv/agents/app.py: ${PGPASSWORD} refused at 127.0.0.1",
  );
});

test("a name that only contains a public one is no exception", () => {
  expect(maskOf({ hunter2hunter2: "DB_PWD" })("hunter2hunter2")).toBe("${DB_PWD}");
});
