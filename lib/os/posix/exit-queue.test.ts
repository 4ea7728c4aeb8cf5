import koffi from "koffi";
import { expect, test } from "vitest";
import { ExitQueue } from "./exit-queue.ts";

/** As each system's <sys/event.h> declares it. 32-bit x86 aligns no member to more than 4 bytes, and so pads none of these. */
function keventOf({ platform, arch }) {
  const word = arch === "ia32" ? "uint32_t" : "uint64_t";
  return (arch === "ia32" ? koffi.pack : koffi.struct)({
    ident: word,
    filter: "int16_t",
    flags: "uint16_t",
    fflags: "uint32_t",
    data: "int64_t",
    udata: word,
    ...(platform === "freebsd" && { ext: koffi.array("uint64_t", 4) }),
  });
}
const SYSTEMS = [
  { platform: "darwin", arch: "arm64" },
  ...["freebsd", "openbsd"].flatMap((platform) => ["x64", "ia32"].map((arch) => ({ platform, arch }))),
];
const [NOTE_EXIT, NOTE_EXITSTATUS] = [0x8000_0000, 0x0400_0000];

/** A kqueue that reports the exit of each process that it was asked to watch, unless that is one of `refused`. */
function fakeSystem(system, refused: number[] = []) {
  const KEVENT = keventOf(system);
  const watched = new Map();
  const pending = [];
  const call = (signature, _queue, changes, changeCount, events) => {
    if (signature.includes("kqueue(")) return 9;
    if (changeCount === 1) {
      const change = koffi.decode(changes, KEVENT);
      if (change.filter !== -5 || change.flags !== 1 || refused.includes(change.ident)) return -1;
      if (system.platform !== "darwin" && change.fflags !== NOTE_EXIT) return -1;
      watched.set(change.ident, change);
      return 0;
    }
    if (pending.length === 0) return 0;
    koffi.encode(events, KEVENT, pending.shift());
    return 1;
  };
  const end = (pid, data, notes = NOTE_EXIT + NOTE_EXITSTATUS) => {
    const change = watched.get(pid);
    if (change) pending.push({ ...change, fflags: (change.fflags & notes) >>> 0, data });
  };
  return { queue: ExitQueue.open({ call }, system), end };
}

test.each(SYSTEMS)(
  "on $platform $arch, each watched process has its own exit, in whatever order they are asked for",
  (system) => {
    const { queue, end } = fakeSystem(system);
    for (const pid of [10, 11, 12]) queue.watch(pid);
    end(10, 7 << 8);
    end(11, 9);
    end(12, 0);
    expect([12, 10, 11].map((pid) => queue.take(pid))).toEqual([
      { kind: "code", code: 0 },
      { kind: "code", code: 7 },
      { kind: "signal", signal: "SIGKILL" },
    ]);
  },
);

test("an exit is unknown if the watch is refused, the status is left out, or the event is an earlier process's", () => {
  const refused = [10];
  const { queue, end } = fakeSystem(SYSTEMS[0], refused);
  for (const pid of [10, 11, 12]) queue.watch(pid);
  end(10, 0);
  end(11, 0, NOTE_EXIT);
  end(12, 0);
  refused.push(12);
  queue.watch(12);
  expect([10, 11, 12].map((pid) => queue.take(pid).kind)).toEqual(["unknown", "unknown", "unknown"]);
});

test("all the exits so far can be taken at once, and a refused watch says so", () => {
  const { queue, end } = fakeSystem(SYSTEMS[0], [10]);
  expect([10, 11, 12].map((pid) => queue.watch(pid))).toEqual([false, true, true]);
  end(11, 3 << 8);
  expect(queue.takeAll()).toEqual([[11, { kind: "code", code: 3 }]]);
  expect(queue.takeAll()).toEqual([]);
});
