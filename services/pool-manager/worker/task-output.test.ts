import { expect, test } from "vitest";
import { TaskOutput } from "./task-output.ts";

test("each line begins with its own task's id, however the writes are cut and mixed", () => {
  const output = new TaskOutput();
  const writes = [
    ["a", "one\ntw"],
    ["a", "o\n\nhalf"],
    ["b", "other\n"],
    [undefined, "own\n"],
    ["a", ""],
    ["a", "rest\n"],
  ];
  expect(Buffer.concat(writes.map(([task, text]) => output.tag(task, Buffer.from(text)))).toString()).toBe(
    "[a] one\n[a] two\n[a] \n[a] half\n[b] other\nown\n[a] rest\n",
  );
});
