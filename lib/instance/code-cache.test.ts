import { chmodSync, chownSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratchFolder } from "../../test/support/folders.ts";
import { placesOf, readCache, writeCache } from "./code-cache.ts";

const onPosix = test.skipIf(process.platform === "win32");
const key = Buffer.from("key one\n");
const read = (places, wanted = key) => readCache(places, wanted)?.toString();

/** A cache in the user's own folder, since the bundle's is missing and so cannot be written, even by root. */
function storedAtHome() {
  const HOME = scratchFolder();
  const places = placesOf(join(HOME, "absent"), "cli.cache", { HOME });
  writeCache(places, key, () => Buffer.from("code"));
  return { places, file: join(HOME, ".cache", "heartwood", "cli.cache") };
}

test("a cache goes beside its bundle, and is given only for the key that it was stored with", () => {
  const folder = scratchFolder();
  const places = placesOf(folder, "cli.cache", { HOME: folder });
  expect(read(places)).toBeUndefined();
  writeCache(places, key, () => Buffer.from("code"));
  expect([read(places), read(places, Buffer.from("key two\n"))]).toEqual(["code", undefined]);
  expect(readdirSync(folder)).toEqual(["cli.cache"]);
});

test("a cache with any byte changed, or cut short anywhere, is not given", () => {
  const places = placesOf(scratchFolder(), "cli.cache", {});
  writeCache(places, key, () => Buffer.from("code"));
  const whole = readFileSync(places[0]);
  for (const at of whole.keys()) {
    for (const damaged of [
      whole.map((byte, index) => (index === at ? ~byte : byte)),
      whole.subarray(0, at),
    ]) {
      writeFileSync(places[0], damaged);
      expect(read(places), `at byte ${at}`).toBeUndefined();
    }
  }
});

test("a cache that cannot be finished leaves no file", () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, "cli.cache", "in the way"), { recursive: true });
  writeCache(placesOf(folder, "cli.cache", {}), key, () => Buffer.from("code"));
  expect(readdirSync(folder)).toEqual(["cli.cache"]);
});

test("the draft of a process that was killed is removed, and other caches stay", () => {
  const folder = scratchFolder();
  for (const name of ["cli.cache.abc.cache", "cli-up.cache"]) writeFileSync(join(folder, name), "");
  writeCache(placesOf(folder, "cli.cache", {}), key, () => Buffer.from("code"));
  expect(readdirSync(folder).sort()).toEqual(["cli-up.cache", "cli.cache"]);
});

onPosix("the user's cache folder is XDG_CACHE_HOME or under HOME, and never a relative path", () => {
  const own = (env) => placesOf("/dist", "a", env).slice(1);
  expect(own({ XDG_CACHE_HOME: "/x", HOME: "/h" })).toEqual(["/x/heartwood/a"]);
  expect(own({ XDG_CACHE_HOME: "x", HOME: "/h" })).toEqual(["/h/.cache/heartwood/a"]);
  expect(own({ XDG_CACHE_HOME: "", HOME: "h" })).toEqual([]);
});

onPosix("a cache in the user's folder counts until others may write to it", () => {
  const { places, file } = storedAtHome();
  expect(read(places)).toBe("code");
  chmodSync(file, 0o664);
  expect(read(places)).toBeUndefined();
});

test.skipIf(process.geteuid?.() !== 0)("root does not run a cache that belongs to another user", () => {
  const { places, file } = storedAtHome();
  chownSync(file, 65534, 65534);
  expect(read(places)).toBeUndefined();
});
