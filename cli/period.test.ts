import { expect, onTestFinished, test, vi } from "vitest";
import { datesOf, parseTime } from "./period.ts";

test.each([
  [{ since: "03:00" }, "2026-03-10T03:00", undefined],
  [{ since: "23:15:30" }, "2026-03-09T23:15:30", undefined],
  [{ since: "3:00", until: "04:00" }, "2026-03-10T03:00", "2026-03-10T04:00"],
  [{ since: "23:00", until: "01:00" }, "2026-03-09T23:00", "2026-03-10T01:00"],
  [{ until: "04:00" }, undefined, "2026-03-09T04:00"],
  [{ until: "04:00", follow: true }, undefined, "2026-03-10T04:00"],
  [{ since: "2026-03-01", until: "06:00" }, "2026-03-01T00:00", "2026-03-01T06:00"],
  [{ since: "22:00", until: "2026-03-02T01:00" }, "2026-03-01T22:00", "2026-03-02T01:00"],
])("at 03:30 on 10 March, %j is from %s until %s, in local time", ({ since, until, follow }, ...wanted) => {
  vi.stubEnv("TZ", "Asia/Tokyo");
  onTestFinished(() => vi.unstubAllEnvs());
  const given = { since: since && parseTime(since), until: until && parseTime(until), follow };
  const period = datesOf(given, new Date("2026-03-10T03:30"));
  expect([period.since, period.until]).toEqual(wanted.map((time) => time && new Date(time)));
});

test.each(["24:00", "03:60", "3:0", "2026-02-31", "2026-13-01T00:00", "2026-03-01T25:00", "yesterday"])(
  "%s is refused",
  (text) => {
    expect(() => parseTime(text)).toThrow("It must be a duration");
  },
);
