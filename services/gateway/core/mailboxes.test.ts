import fc from "fast-check";
import { expect, test } from "vitest";
import { Mailboxes } from "./mailboxes.ts";

const MIB = 2 ** 20;
const listed = (path, run = 1, ended = false) => ({ path, run, ended });

test("whatever happens, a command goes in order, at most once, to a live run with room, and ends once", () => {
  const kinds = fc.constantFrom("post", "post", "open", "close", "answer", "expire", "learn", "remove");
  fc.assert(
    fc.property(
      fc.array(fc.tuple(kinds, fc.nat(5), fc.nat(40)), { maxLength: 120, size: "max" }),
      (steps) => {
        const boxes = new Mailboxes();
        const receivers = [1, 1, 2, 2, 3, 3].map((run) => ({ path: "a", run }));
        const windows = new Map();
        const holders = new Map();
        const commands = [];
        const ended = new Set();
        let lastDelivered = -1;
        let listedRun = 0;
        const check = (effects) => {
          for (const { kind, command, receiver } of effects) {
            if (kind === "outdated") continue;
            expect(ended.has(command)).toBe(false);
            if (kind === "deliver") {
              expect(Number(command.id)).toBeGreaterThan(lastDelivered);
              lastDelivered = Number(command.id);
              holders.set(command, receiver);
              expect(receiver.run).toBeGreaterThanOrEqual(listedRun);
              const inHand = [...holders.values()].filter((holder) => holder === receiver);
              expect(inHand.length).toBeLessThanOrEqual(windows.get(receiver));
            } else {
              ended.add(command);
              holders.delete(command);
            }
          }
          expect(boxes.count).toBe(commands.length - ended.size);
        };
        for (const [kind, who, number] of steps) {
          const receiver = receivers[who];
          const command = commands[number % commands.length];
          if (kind === "post") {
            commands.push({ id: String(commands.length), target: "a", bytes: 1 });
            check(boxes.post(commands.at(-1)));
          } else if (kind === "open") {
            windows.set(receiver, number % 3);
            check(boxes.open(receiver, number % 3));
          } else if (kind === "close") check(boxes.close(receiver));
          else if (kind === "learn") {
            listedRun = Math.max(listedRun, receiver.run);
            check(boxes.learn([listed("a", receiver.run)]));
          } else if (kind === "remove") {
            check(boxes.learn([]));
            if (!boxes.has("a")) listedRun = 0;
          } else if (command && kind === "expire") check(boxes.expire(command, "1s"));
          else if (command) {
            const isHolder = holders.get(command) === receiver;
            const effects = boxes.answer(receiver, command.id);
            expect(effects.length > 0).toBe(isHolder);
            check(effects);
          }
        }
        for (const receiver of receivers) check(boxes.close(receiver));
        check(boxes.learn([]));
        expect(ended.size).toBe(commands.length);
      },
    ),
  );
});

test("a successor ends its predecessor's turn before the supervisor says so", () => {
  const boxes = new Mailboxes();
  const [old, next] = [1, 2].map((run) => ({ path: "a", run }));
  boxes.open(old, 5);
  expect(boxes.open(next, 5)).toEqual([{ kind: "outdated", receiver: old }]);
  boxes.learn([listed("a", 1)]);
  expect(boxes.post({ id: "1", target: "a", bytes: 1 })).toMatchObject([{ kind: "deliver", receiver: next }]);
});

test("bytes are bounded in each mailbox and in all together", () => {
  const boxes = new Mailboxes();
  const paths = [..."abcdefghi"];
  boxes.learn(paths.map((path) => listed(path)));
  for (const target of paths.slice(1)) expect(boxes.post({ id: "1", target, bytes: 16 * MIB })).toEqual([]);
  expect(boxes.post({ id: "2", target: "b", bytes: 1 })[0].why).toContain("16 MB");
  expect(boxes.post({ id: "2", target: "a", bytes: 1 })[0].why).toContain("128 MB");
});
