import fc from "fast-check";
import { expect, test } from "vitest";
import { Mailboxes } from "./mailboxes.ts";

const MIB = 2 ** 20;
const resident = (path, run = 1, ended = false) => ({ path, run, ended });

test("whatever happens, a letter goes in order, at most once, to a live run with room, and ends once", () => {
  const kinds = fc.constantFrom("post", "post", "open", "close", "answer", "expire", "learn", "remove");
  fc.assert(
    fc.property(
      fc.array(fc.tuple(kinds, fc.nat(5), fc.nat(40)), { maxLength: 120, size: "max" }),
      (steps) => {
        const boxes = new Mailboxes();
        const receivers = [1, 1, 2, 2, 3, 3].map((run) => ({ path: "a", run }));
        const windows = new Map();
        const holders = new Map();
        const letters = [];
        const ended = new Set();
        let lastDelivered = -1;
        let listedRun = 0;
        const check = (effects) => {
          for (const { kind, letter, receiver } of effects) {
            if (kind === "outdated") continue;
            expect(ended.has(letter)).toBe(false);
            if (kind === "deliver") {
              expect(Number(letter.id)).toBeGreaterThan(lastDelivered);
              lastDelivered = Number(letter.id);
              holders.set(letter, receiver);
              expect(receiver.run).toBeGreaterThanOrEqual(listedRun);
              const inHand = [...holders.values()].filter((holder) => holder === receiver);
              expect(inHand.length).toBeLessThanOrEqual(windows.get(receiver));
            } else {
              ended.add(letter);
              holders.delete(letter);
            }
          }
          expect(boxes.count).toBe(letters.length - ended.size);
        };
        for (const [kind, who, number] of steps) {
          const receiver = receivers[who];
          const letter = letters[number % letters.length];
          if (kind === "post") {
            letters.push({ id: String(letters.length), target: "a", bytes: 1 });
            check(boxes.post(letters.at(-1)));
          } else if (kind === "open") {
            windows.set(receiver, number % 3);
            check(boxes.open(receiver, number % 3));
          } else if (kind === "close") check(boxes.close(receiver));
          else if (kind === "learn") {
            listedRun = Math.max(listedRun, receiver.run);
            check(boxes.learn([resident("a", receiver.run)]));
          } else if (kind === "remove") {
            check(boxes.learn([]));
            if (!boxes.has("a")) listedRun = 0;
          } else if (letter && kind === "expire") check(boxes.expire(letter, "1s"));
          else if (letter) {
            const isHolder = holders.get(letter) === receiver;
            const effects = boxes.answer(receiver, letter.id);
            expect(effects.length > 0).toBe(isHolder);
            check(effects);
          }
        }
        for (const receiver of receivers) check(boxes.close(receiver));
        check(boxes.learn([]));
        expect(ended.size).toBe(letters.length);
      },
    ),
  );
});

test("a successor ends its predecessor's turn before the supervisor says so", () => {
  const boxes = new Mailboxes();
  const [old, next] = [1, 2].map((run) => ({ path: "a", run }));
  boxes.open(old, 5);
  expect(boxes.open(next, 5)).toEqual([{ kind: "outdated", receiver: old }]);
  boxes.learn([resident("a", 1)]);
  expect(boxes.post({ id: "1", target: "a", bytes: 1 })).toMatchObject([{ kind: "deliver", receiver: next }]);
});

test("bytes are bounded in each mailbox and in all together", () => {
  const boxes = new Mailboxes();
  const paths = [..."abcdefghi"];
  boxes.learn(paths.map((path) => resident(path)));
  for (const target of paths.slice(1)) expect(boxes.post({ id: "1", target, bytes: 16 * MIB })).toEqual([]);
  expect(boxes.post({ id: "2", target: "b", bytes: 1 })[0].why).toContain("16 MB");
  expect(boxes.post({ id: "2", target: "a", bytes: 1 })[0].why).toContain("128 MB");
});
