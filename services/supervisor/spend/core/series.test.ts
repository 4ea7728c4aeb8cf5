import { expect, test } from "vitest";
import { advance, type Total } from "./series.ts";

test.for([
  [
    "totals",
    {},
    [
      [1, 5],
      [2, 5],
      [3, 8],
    ],
    [5, 0, 3],
  ],
  [
    "a repeat, and one that was overtaken",
    {},
    [
      [1, 5],
      [3, 9],
      [3, 9],
      [2, 7],
      [4, 10],
    ],
    [5, 4, 0, 0, 1],
  ],
  [
    "a counter that begins again",
    {},
    [
      [1, 5],
      [2, 2],
      [3, 3],
    ],
    [5, 2, 1],
  ],
  [
    "an exporter whose clock is set back",
    {},
    [
      [9, 5],
      [2, 7],
    ],
    [5, 2],
  ],
  [
    "a late total from before a reset",
    { hasStart: false },
    [
      [1, 5],
      [3, 1],
      [2, 6],
      [4, 2],
    ],
    [5, 1, 0, 1],
  ],
  [
    "a sum that may fall",
    { isMonotonic: false },
    [
      [1, 5],
      [2, 2],
      [3, 3],
    ],
    [5, 0, 1],
  ],
])("%s", ([, kind, points, expected]) => {
  let last: Total | undefined;
  const added = points.map(([time, value]) => {
    const next = advance(last, {
      units: BigInt(value),
      timeNanos: BigInt(time),
      hasStart: true,
      isMonotonic: true,
      ...kind,
    });
    last = next?.total ?? last;
    return Number(next?.added ?? 0);
  });
  expect(added).toEqual(expected);
});
