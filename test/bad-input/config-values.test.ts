// The parsers of single values and of the files that a config names.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { cronProblem, isAtStart } from "../../lib/config/cron.ts";
import { parseEnvFile } from "../../lib/config/env-file.ts";
import { listenAddresses } from "../../lib/config/listen.ts";
import { mergeLayers } from "../../lib/config/overlay.ts";
import { proxyFor } from "../../lib/config/proxy.ts";
import { render } from "../../lib/config/render.ts";
import { zoneNamed } from "../../lib/config/time-zone.ts";
import { timetableOf } from "../../lib/config/timetable.ts";
import { awkwardText, BUG, forAll, SEED, soupOf, TIMEOUT_MS } from "./property.ts";

const DAY_MS = 86_400_000;
const wallMs = fc.integer({ min: Date.UTC(2020, 0), max: Date.UTC(2040, 0) });
const host = fc.oneof(
  fc.ipV4(),
  fc.ipV6(),
  fc.ipV6().map((address) => `${address}%eth0`),
  fc.constantFrom("localhost", "example.test", "", "*", "::"),
);
const bracketed = (name) => (name.includes(":") ? `[${name}]` : name);
const LONG = "x".repeat(45);

function expectReadBack(value) {
  const { a } = parse(render({ children: { a: { command: [value], env: { A: value } } } })).children;
  expect([a.command[0], a.env.A].map(String)).toEqual([value, value]);
}

describe(`SEED=${SEED}`, { timeout: TIMEOUT_MS }, () => {
  test("a schedule is refused with a cause, or its due times go forward", async () => {
    const field = fc.oneof(
      { weight: 6, arbitrary: fc.constantFrom("*", "1", "2,5", "*/3", "1-6/2") },
      soupOf([..."*/,-~?LWH#0157", "31", "60", "mon", "SUN", "feb"], 4),
    );
    const line = fc.oneof(
      { weight: 5, arbitrary: fc.array(field, { minLength: 5, maxLength: 6 }).map((all) => all.join(" ")) },
      soupOf(["@", "daily", "reboot", "every", "TZ=", " ", "5m"]),
      awkwardText,
    );
    const zone = fc.constantFrom("UTC", "Europe/London", "Australia/Lord_Howe", "+05:45");
    await forAll(fc.tuple(line, zone, wallMs), 150, ([text, name, fromMs]) => {
      const problem = cronProblem(text);
      if (problem !== undefined) return expect(problem).not.toMatch(BUG);
      if (isAtStart(text)) return;
      const dueAfter = timetableOf(text, name);
      const dueMs = dueAfter(fromMs);
      if (dueMs === null) return;
      expect(dueMs).toBeGreaterThan(fromMs);
      expect(dueAfter(dueMs - 1)).toBe(dueMs);
    });
  });

  test("a time zone is unknown, or is within a day of UTC", async () => {
    const pieces = ["CET", "<+03>", "-1", "24", "+05:30", ",M3.5.0", ",J60", ",0", "/3", "/-167", ":", "UTC"];
    const spelling = fc.oneof(
      soupOf(pieces),
      soupOf(["/usr/share/zoneinfo/", "Asia/", "Tokyo", ":"]),
      awkwardText,
    );
    await forAll(fc.tuple(spelling, wallMs), 300, ([text, atMs]) => {
      expect(Math.abs(zoneNamed(text)?.(atMs) ?? 0)).toBeLessThanOrEqual(DAY_MS);
    });
  });

  test("a `listen` address is refused, or is read the same again", async () => {
    const address = fc.oneof(
      fc.tuple(host, fc.nat(70_000)).map(([name, port]) => `${bracketed(name)}:${port}`),
      soupOf([..."./:[]~", "80", "a.sock"]),
      awkwardText,
    );
    await forAll(address, 300, (text) => {
      const { data } = listenAddresses.safeParse(text);
      if (data) expect(listenAddresses.parse(data)).toEqual(data);
    });
  });

  test("a call goes through the proxy that is set or through none, and to loopback through none", async () => {
    const entry = fc.oneof(
      host,
      fc.tuple(host, fc.nat(140)).map((parts) => parts.join("/")),
      awkwardText,
    );
    await forAll(fc.tuple(host, fc.array(entry, { maxLength: 3 })), 300, ([name, exempt]) => {
      const env = { http_proxy: "proxy.test:3128", no_proxy: exempt.join(",") };
      expect(["", "http://proxy.test:3128"]).toContain(proxyFor(`http://${bracketed(name)}/`, env));
      expect(proxyFor("http://127.0.0.1:9/", env)).toBe("");
    });
  });

  test("an env_file is read, or refused by line without its text", async () => {
    const pieces = [..."\"'\\#$ \n={}", "A=", "${A}", "${B:-", "export ", "hunter2"];
    await forAll(soupOf(pieces, 14), 500, (text) => {
      try {
        parseEnvFile(text);
      } catch ({ message }) {
        expect(message).toMatch(/^line \d+ /);
        expect(message).not.toContain("hunter2");
      }
    });
  });

  test("a quoted value in an env_file comes back as it was, also through a reference", async () => {
    await forAll(fc.oneof(soupOf([..."\"'\\#$ \n={}An"]), awkwardText), 300, (value) => {
      const quoted = value.replace(/["\\$]/g, "\\$&");
      expect(parseEnvFile(`A="${quoted}"\nB=\${A}\n`)).toEqual({ A: value, B: value });
    });
  });

  test("an overlay changes no layer, and laying it twice is like laying it once", async () => {
    const key = fc.constantFrom(
      "children",
      "a",
      "env",
      "env_file",
      "restart",
      "policy",
      "ready",
      "tcp",
      "log",
    );
    const { map } = fc.letrec((tie) => ({
      map: fc.dictionary(key, tie("value"), { maxKeys: 3, noNullPrototype: true }),
      value: fc.oneof({ maxDepth: 3 }, fc.constantFrom("x", "y", 1, true, ["x"], ["y", "z"]), tie("map")),
    }));
    await forAll(fc.tuple(map, map), 300, (files) => {
      const [base, overlay] = structuredClone(files).map((written) => ({ written, marks: new Map() }));
      const [once, twice] = [[overlay], [overlay, overlay]].map((overlays) =>
        // A list of one item may be written as that item.
        JSON.stringify(mergeLayers([base, ...overlays]).written, (_, value) =>
          Array.isArray(value) && value.length === 1 ? value[0] : value,
        ),
      );
      expect(JSON.parse(twice)).toEqual(JSON.parse(once));
      expect([base.written, overlay.written]).toEqual(files);
    });
  });

  test("any text in a config that we write is read back as it was", async () => {
    const text = fc.oneof(
      awkwardText,
      soupOf([..."[]{}:,-?|>!#&*'\"\t\n ", "<<", "no", "010", "~"], 4),
      soupOf([..."\n \t\u001b\u00a0", LONG]),
    );
    await forAll(text, 300, expectReadBack);
  });

  test.for([" \n", " \n\t\n", `${LONG}\n \n `, `\u001b${LONG}\n \nend`])(
    "the white space in %j is read back as it was",
    expectReadBack,
  );
});
