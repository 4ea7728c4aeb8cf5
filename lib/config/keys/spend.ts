// The keys of a spending limit.
import { METER, METER_RULE } from "../../spend/amount.ts";
import { key, section } from "../key.ts";
import { decimal, duration, mapOf, refined, text } from "../values.ts";

const YEAR_MS = 366 * 86_400_000;

const sumName = refined(
  text,
  (name) => /^[A-Za-z][\w./-]{0,254}$/.test(name),
  "must be the name of an OpenTelemetry sum, such as claude_code.cost.usage",
);

const limitKeys = {
  max: key(decimal(0.000001, 1e15), "The most that may be spent in any span of `per`", { required: true }),
  per: key(duration(1000, YEAR_MS), "The span", { required: true }),
  otel: key(
    sumName,
    "The name of an [OpenTelemetry sum](../how-to/spending.md#feed-a-meter-from-opentelemetry) that feeds the meter. A reload that puts a process under its first `otel`, or removes its last, restarts it",
  ),
};

export const spend = key(
  mapOf(METER, `is not a valid name for a meter: use ${METER_RULE}`, section(limitKeys)),
  "[Spending limits](../how-to/spending.md) on all that is under it, by the meter's name",
);
