import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { checkConfig } from "./check.ts";
import { cronProblem, cronWarnings } from "./cron.ts";
import { zoneNamed } from "./time-zone.ts";
import { timetableOf } from "./timetable.ts";

const PARIS_RULE = "CET-1CEST,M3.5.0,M10.5.0/3";

/** As MM-DDThh:mm in UTC, as many as `expected` has. */
function expectDue(line, zone, from, expected) {
  const timetable = timetableOf(line, zone);
  let wallMs = Date.parse(from);
  const due = expected.split(" ").map(() => {
    wallMs = timetable(wallMs);
    return new Date(wallMs).toISOString().slice(5, 16);
  });
  expect(due.join(" ")).toBe(expected);
}

// The year 2025 began on a Wednesday.
test.for([
  ["@hourly", "01-01T01:00 01-01T02:00"],
  ["@daily", "01-02T00:00 01-03T00:00"],
  ["@midnight", "01-02T00:00"],
  ["@weekly", "01-05T00:00 01-12T00:00"],
  ["@monthly", "02-01T00:00 03-01T00:00"],
  ["@annually", "01-01T00:00 01-01T00:00"],
  ["0 0 3 * 1", "01-03T00:00 01-06T00:00"],
  ["0 0 */2 * 1", "01-13T00:00 01-27T00:00 02-03T00:00"],
  ["0 0 1-31/2 * 1", "01-03T00:00 01-05T00:00 01-06T00:00"],
  ["0 0 1 * */2", "02-01T00:00 03-01T00:00 04-01T00:00 05-01T00:00 06-01T00:00 07-01T00:00 11-01T00:00"],
  ["0 0 1-7 * +MON", "01-06T00:00 02-03T00:00"],
  ["0 0 ? * MON", "01-06T00:00 01-13T00:00"],
  ["0 0 * * Friday-sun", "01-03T00:00 01-04T00:00 01-05T00:00 01-10T00:00"],
  ["0 0 * * sun-tues", "01-05T00:00 01-06T00:00 01-07T00:00 01-12T00:00"],
  ["0 0 * * 0-7", "01-02T00:00"],
  ["0 0 1 March,jul *", "03-01T00:00 07-01T00:00"],
  ["0 0 L * *", "01-31T00:00 02-28T00:00"],
  ["0 0 * * fri#2", "01-10T00:00 02-14T00:00"],
  ["5/25\t*  * * *", "01-01T00:05 01-01T00:30 01-01T00:55 01-01T01:05"],
  ["*/90 * * * *", "01-01T01:00 01-01T02:00"],
])("%j is due as in cron", ([line, expected]) => expectDue(line, "UTC", "2025-01-01T00:00Z", expected));

// At 01:00 UTC, Paris went from 02:00 to 03:00 on 30 March, and from 03:00 to 02:00 on 26 October.
test.for([
  ["30 2,14 * * *", "2025-03-29T20:00Z", "03-30T01:00 03-30T12:30 03-31T00:30"],
  ["30 2,14 * * *", "2025-10-25T20:00Z", "10-26T00:30 10-26T13:30 10-27T01:30"],
  ["30 0-23/2 * * *", "2025-03-30T00:00Z", "03-30T01:00 03-30T02:30"],
  ["0,30 2-3 * * *", "2025-03-30T00:00Z", "03-30T01:00 03-30T01:30 03-31T00:00"],
  ["0,30 2-3 * * *", "2025-10-25T23:00Z", "10-26T00:00 10-26T00:30 10-26T02:00"],
  ["30 2 * * *", "2025-10-26T01:10Z", "10-27T01:30"],
  ["30 2 30 3 *", "2024-04-01T00:00Z", "03-30T01:00 03-30T00:30"],
  ["30 */2 * * *", "2025-03-30T00:00Z", "03-30T02:30"],
  ["*/30 2 26 10 *", "2025-01-01T00:00Z", "10-26T00:00 10-26T00:30 10-26T01:00 10-26T01:30 10-26T01:00"],
  ["@hourly", "2025-10-25T23:30Z", "10-26T00:00 10-26T01:00 10-26T02:00"],
])("%j after %s keeps cron's rules for a change of the clocks", ([line, from, expected]) => {
  for (const zone of ["Europe/Paris", PARIS_RULE]) expectDue(line, zone, from, expected);
});

test("a change at midnight, or by half an hour, loses no day", () => {
  expectDue("30 23 * * *", "America/Nuuk", "2024-03-30T12:00Z", "03-31T01:00 04-01T00:30");
  expectDue("@daily", "America/Santiago", "2024-09-07T12:00Z", "09-08T04:00 09-09T03:00");
  expectDue("45 1 * * *", "Australia/Lord_Howe", "2024-04-06T00:00Z", "04-06T14:45 04-07T15:15");
});

test("a random minute is within its range, differs by seed, and is kept", () => {
  const minuteOf = (seed) => timetableOf("10~12 * * * *", "UTC", String(seed))(0) / 60_000;
  const seeds = Array.from({ length: 40 }, (_, index) => index);
  expect(new Set(seeds.map(minuteOf))).toEqual(new Set([10, 11, 12]));
  expect(seeds.map(minuteOf)).toEqual(seeds.map(minuteOf));
  const stepped = timetableOf("~/20 * * * *", "UTC", "seed");
  expect(stepped(stepped(0)) - stepped(0)).toBe(20 * 60_000);
});

test.for([
  ["@every 5m", "the names are @hourly"],
  ["CRON_TZ=Asia/Tokyo 0 7 * * *", "give the zone as `timezone`"],
  ["0 22-2 * * *", "write 22-23,0-2"],
  ["0 1-24 * * *", "not within 0 to 23"],
  ["*/0 * * * *", "a step of 0"],
  ["0 0 * * mondays", "is not a valid cron line"],
  ["0 7 * * * /bin/backup now", "must be a cron line of 5 fields"],
])("%j is refused", ([line, cause]) => expect(cronProblem(line)).toContain(cause));

test("a step that cannot mean what it seems to gets a warning", () => {
  expect(["*/90 * * * *", "*/60 */24 * * *", "@reboot"].map((line) => cronWarnings(line).length)).toEqual([
    1, 0, 0,
  ]);
});

test.for([
  [PARIS_RULE, "Europe/Paris"],
  ["AEST-10AEDT,M10.1.0,M4.1.0/3", "Australia/Sydney"],
  ["IST-1GMT0,M10.5.0,M3.5.0/1", "Europe/Dublin"],
  ["<-02>2<-01>,M3.5.0/-1,M10.5.0/0", "America/Nuuk"],
  ["EST5EDT,J68,305", "America/New_York"],
  ["IST-5:30", "Asia/Kolkata"],
  ["+05:30", "Asia/Kolkata"],
  [":/usr/share/zoneinfo/posix/Europe/Paris", "Europe/Paris"],
])("%s is %s at every hour of a year", ([spelling, name]) => {
  const hours = Array.from({ length: 365 * 24 }, (_, hour) => Date.UTC(2025, 0, 1, hour));
  const [spelled, named] = [zoneNamed(spelling), zoneNamed(name)];
  expect(hours.filter((wallMs) => spelled(wallMs) !== named(wallMs))).toEqual([]);
});

test("the machine's zone may be a name, a rule or a copy of a zone's file", () => {
  const folder = mkdtempSync(join(tmpdir(), "heartwood-zone-"));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });
  writeFileSync(join(folder, "localtime"), `TZif2\0\0\n\0\n${PARIS_RULE}\n`);
  for (const spelling of ["Europe/Paris", PARIS_RULE, `:${join(folder, "localtime")}`]) {
    vi.stubEnv("TZ", spelling);
    expectDue("0 12 1 1,7 *", null, "2025-01-01T00:00Z", "01-01T11:00 07-01T10:00");
  }
});

test.for([
  [{ schedule: "0 0 30 2 */2" }, "is never due"],
  [{ timezone: "BST" }, "is an abbreviation"],
  [{ timezone: "UTC+3" }, "is behind UTC to the system"],
  [{ command: "true", schedule: "@reboot", timezone: "UTC" }, "has no effect with @reboot"],
  [{ schedule: "@reboot" }, "does not say when it is due"],
])("a job with %j is refused", ([keys, cause]) => {
  const written = { jobs: { a: { schedule: "@daily", ...keys } } };
  expect(checkConfig(written, "/", {}, []).problems).toMatchObject([
    { message: expect.stringContaining(cause) },
  ]);
});
