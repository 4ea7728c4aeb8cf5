// The parsers of what programs and people send to a running instance.
import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { hashOf, routeOf } from "../../dashboard/model/route.ts";
import { ExportSchema } from "../../gen/heartwood/otlp/v1/metrics_pb.ts";
import { numberOf, parseUnits, reportProblem } from "../../lib/spend/amount.ts";
import { sequenceOf } from "../../lib/terminal/keys.ts";
import { pingFormOf } from "../../services/gateway/http/ping-forms.ts";
import { sumsOf } from "../../services/gateway/otlp/sums.ts";
import { tryLaterOf } from "../../services/pool-manager/worker/try-later.ts";
import { parseMessage } from "../../services/supervisor/runs/notify/core/message.ts";
import { awkwardText, forAll, SEED, soupOf, TIMEOUT_MS } from "./property.ts";

describe(`SEED=${SEED}`, { timeout: TIMEOUT_MS }, () => {
  test("an amount is refused, or is counted as the number that it spells", async () => {
    const amount = fc.oneof(fc.double(), soupOf([..."0019.eE+-, ", "000000"]), awkwardText);
    await forAll(amount, 500, (given) => {
      if (reportProblem("usd", given, "")) return;
      const error = Math.abs(numberOf(parseUnits(given)) - Number(given));
      expect(error).toBeLessThanOrEqual(1e-12 + Number(given) * Number.EPSILON);
      expect(Number(given)).toBeGreaterThanOrEqual(0);
    });
  });

  test("a notify message means only what its whole lines say, and its times fit a timer", async () => {
    const pieces = [
      "READY=1",
      "STATUS=",
      "WATCHDOG_USEC=",
      "EXTEND_TIMEOUT_USEC=",
      "\n",
      "\n",
      "-",
      "1",
      "9999999",
    ];
    await forAll(soupOf(pieces), 500, (text) => {
      const { isReady, extendMs = 0, watchdogMs = 0 } = parseMessage(text);
      expect(isReady).toBe(/^READY=1$/m.test(text));
      for (const ms of [extendMs, watchdogMs]) expect(Math.abs(ms | 0)).toBe(ms);
    });
  });

  test("a ping URL's ending is a known word, an exit status or nothing", async () => {
    const ending = fc.oneof(soupOf(["start", "fail", "log", "/", ..."0125-.e"], 3), awkwardText);
    await forAll(ending, 300, (text) => {
      const isKnown = ["start", "fail", "log"].includes(text) || (/^\d+$/.test(text) && Number(text) < 256);
      expect(pingFormOf(`/${text}`) !== undefined).toBe(isKnown);
    });
  });

  test("whatever a task throws, the delay that it asks for is a whole number of milliseconds", async () => {
    const value = fc.oneof(fc.anything({ maxDepth: 1, withNullPrototype: true }), awkwardText);
    const headers = fc.oneof(value, fc.record({ "Retry-After": value, "retry-after-ms": value }));
    const error = fc.record(
      { status: fc.oneof(fc.constant(429), value), retryAfter: value, headers },
      { requiredKeys: [] },
    );
    await forAll(fc.oneof(error, fc.record({ cause: error }), value), 500, (thrown) => {
      const afterMs = tryLaterOf(thrown, 0)?.afterMs ?? 0;
      expect(Number.isInteger(afterMs) && afterMs >= 0, String(afterMs)).toBe(true);
    });
  });

  test("two OTLP series are the same if their attributes are, in any order", async () => {
    const attributes = fc.uniqueArray(fc.tuple(soupOf([..."ab "], 2), soupOf([..."ab "], 2)), {
      selector: ([key]) => key,
      maxLength: 2,
    });
    const pointOf = (pairs) => ({
      attributes: pairs.map(([key, value]) => ({ key, value: { value: { case: "stringValue", value } } })),
    });
    await forAll(fc.tuple(attributes, attributes), 200, ([one, other]) => {
      const sum = { aggregationTemporality: 2, dataPoints: [one, one.toReversed(), other].map(pointOf) };
      const exported = create(ExportSchema, {
        resourceMetrics: [{ scopeMetrics: [{ metrics: [{ sum }] }] }],
      });
      const [first, reversed, second] = sumsOf(exported)[0].points.map(({ series }) => series);
      expect(reversed).toBe(first);
      expect(second === first).toBe(JSON.stringify(one.toSorted()) === JSON.stringify(other.toSorted()));
    });
  });

  test("a key's name is unknown, or sends one key", async () => {
    const name = fc.oneof(soupOf(["C-", "m-", "S-", "Up", "F1", "2", "Tab", "a", "ß", "-"], 4), awkwardText);
    await forAll(name, 300, (key) => {
      const sent = sequenceOf(key) ?? "";
      expect(sent.replaceAll("\x1b", "^")).toMatch(/^\^?(.?|\^[[O][\d;]*[A-Z~])$/su);
    });
  });

  test("any address leads to a page of the dashboard, and a link keeps its parameters", async () => {
    const hash = soupOf([..."#/?&=%", "#/", "child", "pools", "a"]);
    await forAll(fc.tuple(hash, awkwardText), 300, ([address, text]) => {
      const { page } = routeOf(address);
      const link = hashOf({ page, path: "a/b", params: { search: text } });
      expect(routeOf(link)).toMatchObject({ page, params: text ? { search: text } : {} });
    });
  });
});
