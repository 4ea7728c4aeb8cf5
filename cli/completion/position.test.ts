import { expect, test } from "vitest";
import { createProgram } from "../program.ts";
import { positionOf, wordsOf } from "./position.ts";

const program = await createProgram();

function offered(line) {
  const { wanted, typed } = positionOf(program, wordsOf(line));
  if (typeof wanted === "string") return wanted;
  return wanted.map(({ word }) => word).filter((word) => word.startsWith(typed));
}

test.each([
  ["re", ["restart", "reload", "remove"]],
  ["help sc", ["scale", "screen"]],
  ["-f other.yaml --json sc", ["scale", "screen"]],
  ["task c", ["cancel"]],
  ["restart --ro", ["--rolling"]],
  ["restart --rolling ", "paths"],
  ["restart web ", "paths"],
  ["why web ", []],
  ["logs -f ", "paths"],
  ["status -f ", "files"],
  ["logs -n 5 a", "paths"],
  ["status --state-dir=", "folders"],
  ["signal web US", ["USR1", "USR2"]],
  ["task submit ", "pools"],
  ["task submit texts ", []],
  ["task list texts --state=de", ["delayed", "dead"]],
  ["token --pool ", "pools"],
  ["jobs ", "jobs"],
  ["job run ", "jobs"],
  ["add web -- node --", "files"],
  ["completion --", ["--help"]],
  ["nonsense ", []],
])("after %j comes %j", (line, wanted) => {
  expect(offered(line)).toEqual(wanted);
});

test("the instance is the one that the line names, however it is quoted", () => {
  const words = wordsOf(`--state-dir my\\ state stop --file="it's here.yaml" 'app/`);
  expect(positionOf(program, words)).toMatchObject({
    typed: "app/",
    options: { stateDir: "my state", file: "it's here.yaml" },
  });
});
