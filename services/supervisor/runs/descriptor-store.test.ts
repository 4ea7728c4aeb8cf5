import { closeSync, fstatSync, openSync, readSync, writeSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { loadOperatingSystem } from "../../../lib/os/load.ts";
import { DescriptorStore } from "./descriptor-store.ts";

const os = await loadOperatingSystem();

/** Returns a function that opens one queue again, as each new supervisor does. */
function supervisors() {
  const { ends } = os.descriptorQueue();
  onTestFinished(() => ends.forEach((fd) => void closeSync(fd)));
  return () => new DescriptorStore(os.descriptorQueue(ends));
}

/** Closes a store's own descriptors, as its process's death would. */
function kill(store) {
  for (const name of store.names("")) closeSync(store.get(name));
}

describe.skipIf(!os.descriptorQueue)("the descriptor store", () => {
  test("keeps a descriptor open from one supervisor to the next, until it is removed", () => {
    const next = supervisors();
    const { ours: reader, theirs: writer } = os.pipe(true);
    onTestFinished(() => closeSync(reader));
    const first = next();
    first.put("pipe", writer);
    kill(first);
    kill(next());

    const third = next();
    writeSync(third.get("pipe"), "x");
    third.remove("pipe");
    expect(readSync(reader, Buffer.alloc(8))).toBe(1);
    expect(readSync(reader, Buffer.alloc(8))).toBe(0);
    expect(next().names("")).toEqual([]);
  });

  test("keeps more than one message holds, each under its own name", () => {
    const next = supervisors();
    const first = next();
    for (let index = 0; index < 300; index++) first.put(`null/${index}`, openSync("/dev/null", "r"));
    first.put("folder", openSync("/", "r"));
    first.remove("null/7");
    kill(first);

    const second = next();
    expect(second.names("null/")).toHaveLength(299);
    expect(second.get("null/7")).toBeUndefined();
    expect(fstatSync(second.get("folder")).isDirectory()).toBe(true);
    expect(fstatSync(second.get("null/299")).isCharacterDevice()).toBe(true);
    kill(second);
  });

  test("refuses what the queue has no room for, and keeps the rest", () => {
    const next = supervisors();
    const first = next();
    first.put("small", openSync("/dev/null", "r"));
    expect(() => first.put("x".repeat(4 * 1024 ** 2), openSync("/dev/null", "r"))).toThrow(
      "no more than 1 sockets",
    );
    kill(first);

    const second = next();
    expect(second.names("")).toEqual(["small"]);
    kill(second);
  });
});
