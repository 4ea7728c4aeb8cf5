// The bundles have descriptors that the build has packed. They must be what protobuf-es itself would have made.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { DescFile } from "@bufbuild/protobuf";
import * as wellKnown from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { SERVICE_NAMES } from "../lib/instance/endpoints.ts";
import { HEALTH_SERVICE } from "../lib/rpc/health.ts";
import { pack } from "../scripts/descriptors/pack.ts";
import { durationFromMs, timestampFromDate, timestampFromMs } from "../scripts/descriptors/timestamps.ts";
import { unpack } from "../scripts/descriptors/unpack.ts";
import { ROOT } from "./support/project.ts";

const copies = new Map<DescFile, DescFile>();

function copyOf(file: DescFile): DescFile {
  const { plain, json, proto } = pack(file);
  const descriptorFile = () => copies.get(wellKnown.file_google_protobuf_descriptor) as DescFile;
  const dependencies = file.dependencies.map((each) => copies.get(each) ?? copyOf(each));
  copies.set(file, unpack(plain, dependencies, { json: () => json, proto: () => proto, descriptorFile }));
  return copies.get(file) as DescFile;
}

/** Follows every property of the original, so that one which a later protobuf-es adds is missed here. */
function differences(original, copy, where: string, seen: Map<object, object>): string[] {
  if (typeof original !== "object" || original === null) return original === copy ? [] : [where];
  if (seen.has(original)) return seen.get(original) === copy ? [] : [`${where} is another object`];
  if (typeof copy !== "object" || original.length !== copy.length) return [where];
  seen.set(original, copy);
  return Object.entries(original).flatMap(([key, value]) =>
    typeof value === "function"
      ? differences(original[key](), copy[key]?.(), `${where}.${key}()`, seen)
      : differences(value, copy[key], `${where}.${key}`, seen),
  );
}

test("every packed file is the same as its original", async () => {
  const names = readdirSync(join(ROOT, "gen"), { recursive: true }).filter((name) => name.endsWith(".ts"));
  const modules = await Promise.all(names.map((name) => import(join(ROOT, "gen", name))));
  const files = modules.flatMap(Object.values).filter(({ kind }) => kind === "file");
  expect(files).toHaveLength(names.length);
  for (const file of [wellKnown.file_google_protobuf_descriptor, HEALTH_SERVICE.file, ...files])
    if (!copies.has(file)) copyOf(file);
  const seen = new Map();
  expect([...copies].flatMap(([file, copy]) => differences(file, copy, file.name, seen))).toEqual([]);
});

test("the bundles' timestamps and durations are those of protobuf-es", () => {
  for (const ms of [0, 1, -1, 999, 1000, 1_798_708_380_123, -62_135_596_800_000]) {
    expect(timestampFromMs(ms)).toStrictEqual(wellKnown.timestampFromMs(ms));
    expect(durationFromMs(ms)).toStrictEqual(wellKnown.durationFromMs(ms));
    expect(timestampFromDate(new Date(ms))).toStrictEqual(wellKnown.timestampFromDate(new Date(ms)));
  }
});

test("no service decodes descriptors as it starts", () => {
  const decoding = SERVICE_NAMES.filter((name) =>
    readFileSync(join(ROOT, "dist", "bundles", `${name}.js`), "latin1").includes("function fileDesc("),
  );
  expect(decoding).toEqual([]);
});
