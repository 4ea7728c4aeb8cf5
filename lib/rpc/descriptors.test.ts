import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { fromBinary, toJson } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { plainFileOf } from "../../scripts/savings.js";
import { fileOf } from "./descriptors.ts";
import { descriptorsOf } from "./reflection-library.ts";

const GEN = join(import.meta.dirname, "..", "..", "gen");

const HOLDS_PARTS = /^(messages|enums|values|services|nestedMessages|nestedEnums|fields|oneofs|methods)$/;
/** The raw descriptor, and indexes of the parts. */
const REPEATS = /^(proto|field|value|method|members)$/;

const named = (value) => (Array.isArray(value) ? value.map(named) : (value?.name ?? value));

/** All that the library has worked out about a file or a part of one. What it only refers to is given by name. */
function workedOut(desc) {
  return Object.entries(desc)
    .filter(([key, value]) => !REPEATS.test(key) && typeof value !== "function")
    .map(([key, value]) => [key, HOLDS_PARTS.test(key) ? value.map(workedOut) : named(value)]);
}

/** What grpcurl is told. The build fills in the JSON names that generated code leaves out. */
function reflected(file) {
  const set = toJson(FileDescriptorSetSchema, fromBinary(FileDescriptorSetSchema, descriptorsOf([{ file }])));
  return JSON.parse(JSON.stringify(set), (key, value) => (key === "jsonName" ? undefined : value));
}

test.each(readdirSync(GEN, { recursive: true }).filter((name) => name.endsWith("_pb.ts")))(
  "the build's description of %s is the same as the library's",
  async (name) => {
    const [, base64] = /fileDesc\("([^"]+)"/.exec(readFileSync(join(GEN, name), "utf8"));
    const exported = await import(pathToFileURL(join(GEN, name)).href);
    const theirs = Object.values(exported).find(({ kind }) => kind === "file");
    const ours = fileOf(plainFileOf(base64), theirs.dependencies);
    expect(ours.messages.length).toBeGreaterThan(0);
    expect(workedOut(ours)).toEqual(workedOut(theirs));
    expect(reflected(ours)).toEqual(reflected(theirs));
  },
);
