// The keys that watch a program for progress, and that let it rest.
import { key, section } from "../key.ts";
import { MAX_REST_MS } from "../units.ts";
import { duration, flag, integer, listOf, pathTemplate, pattern } from "../values.ts";

export const progressKeys = {
  output: key(flag, "With `true`, any new output is progress", { field: "output", default: false }),
  file: key(pathTemplate, "A change to this file is progress", { field: "file" }),
  tasks: key(
    flag,
    "With `true`, a change in its heartbeats' completed tasks is progress, and it cannot stall while they report no active task",
    { field: "tasks", default: false },
  ),
  timeout: key(duration(100), "After this long with no progress, it has stalled and is restarted", {
    field: "timeoutMs",
    default: "20m",
  }),
};

export const restKeys = {
  exit_codes: key(listOf(integer(0, 2 ** 32 - 1)), "It rests when it exits with one of these", {
    field: "exitCodes",
    default: [],
  }),
  log: key(pattern, "A regular expression. When a line of its output matches, it is stopped and rests", {
    field: "log",
  }),
  for: key(duration(100, MAX_REST_MS), "How long it rests", { field: "forMs", default: "30m" }),
};

export const progress = key(
  section(progressKeys, { id: "progress" }),
  "[What counts as progress](#progress). It is restarted if it makes none",
);

export const rest = key(
  section(restKeys, { id: "rest" }),
  "[When it rests](#rest), as on meeting a quota, instead of failing",
);
