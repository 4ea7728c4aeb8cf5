import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../../test/support/folders.ts";
import { Reserve } from "./reserve.ts";
import { Store, StoredMap } from "./store.ts";

test("a write that was cut short leaves the one before it, and garbage leaves nothing", () => {
  const file = join(scratchFolder(), "reserve");
  const reserve = new Reserve(file);
  for (const text of ["first", "second"]) expect(reserve.write(text, false)).toBe(true);
  expect(new Reserve(file).text).toBe("second");
  const bytes = readFileSync(file);
  writeFileSync(file, bytes.fill(7, 42, 44));
  expect(new Reserve(file).text).toBe("first");
  writeFileSync(file, bytes.fill(255));
  expect(new Reserve(file).text).toBe("");
});

test("changes that the database refused reach the next store, unless the database has changed since", () => {
  let folder = scratchFolder();
  const open = (isFull) => {
    const store = new Store(join(folder, "supervisor.db"));
    const refuse = () => {
      throw new Error("the disk is full");
    };
    if (isFull) store.include({ isEmpty: () => false, write: refuse, committed() {} });
    const map = new StoredMap(store, "kind");
    return { store, map, values: Object.fromEntries(map.rows) };
  };
  const change = (isFull, values) => {
    const opened = open(isFull);
    for (const [key, value] of Object.entries(values)) opened.map.set(key, value);
    expect(opened.store.flush()).toBe(!isFull);
    expect(opened.store.unsaved).toBeUndefined();
    // A copy of the open files is what a killed supervisor leaves.
    const next = scratchFolder();
    cpSync(folder, next, { recursive: true });
    folder = next;
    opened.store.close();
    return opened.values;
  };
  change(false, { a: 1, b: 2 });
  change(true, { a: undefined, c: 3 });
  expect(change(true, { b: 4 })).toEqual({ b: 2, c: 3 });
  const stale = readFileSync(join(folder, "supervisor.reserve"));
  expect(change(false, { c: 5 })).toEqual({ b: 4, c: 3 });
  writeFileSync(join(folder, "supervisor.reserve"), stale);
  expect(change(false, {})).toEqual({ b: 4, c: 5 });
});
