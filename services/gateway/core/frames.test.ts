import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeFrame, FrameReader, OversizedFrame } from "./frames.ts";

test("frames come out whole, wherever the stream is cut", () => {
  fc.assert(
    fc.property(fc.array(fc.string({ unit: "grapheme" })), fc.array(fc.nat(20)), (texts, cuts) => {
      let rest = Buffer.concat(texts.map(encodeFrame));
      const reader = new FrameReader(1000);
      const frames = [];
      for (const length of [...cuts, rest.length]) {
        frames.push(...reader.read(rest.subarray(0, length)));
        rest = rest.subarray(length);
      }
      expect(frames.map(String)).toEqual(texts);
    }),
  );
});

test("a frame over the limit is refused at its header, after those before it", () => {
  const frames = new FrameReader(3).read(Buffer.concat([encodeFrame("abc"), Buffer.from([4, 0, 0, 0])]));
  expect(String(frames.next().value)).toBe("abc");
  expect(() => frames.next()).toThrow(OversizedFrame);
});
