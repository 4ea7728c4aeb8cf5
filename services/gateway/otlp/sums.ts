// Picks the sums out of an export, and names each series by a digest of what tells it from another.
import { createHash, randomBytes } from "node:crypto";
import { type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import {
  AggregationTemporality,
  type Attribute,
  AttributeSchema,
  type Export,
  type Point,
} from "../../../gen/heartwood/otlp/v1/metrics_pb.ts";
import type {
  ExportedPointSchema,
  ExportedSumSchema,
} from "../../../gen/heartwood/supervisor/v1/spend_pb.ts";

const NO_VALUE_FLAG = 1;

/** The order of attributes means nothing. */
function digestOf(outer: string, attributes: readonly Attribute[] = []): string {
  const hash = createHash("sha256").update(JSON.stringify(outer));
  for (const attribute of attributes.toSorted((a, b) => (a.key < b.key ? -1 : 1)))
    hash.update(toBinary(AttributeSchema, attribute));
  return hash.digest("base64url").slice(0, 22);
}

function pointOf(
  scope: string,
  cumulative: boolean,
  point: Point,
): MessageInitShape<typeof ExportedPointSchema> {
  // A change that has no time cannot be told from the last one, so it is taken to be new.
  const isAnonymous = !cumulative && point.timeUnixNano === 0n;
  return {
    series: isAnonymous ? randomBytes(16).toString("base64url") : digestOf(scope, point.attributes),
    startNanos: point.startTimeUnixNano,
    timeNanos: point.timeUnixNano,
    value: Number(point.value.value ?? 0),
  };
}

export function countPoints({ resourceMetrics }: Export): number {
  const metrics = resourceMetrics.flatMap(({ scopeMetrics }) =>
    scopeMetrics.flatMap((scope) => scope.metrics),
  );
  return metrics.reduce((count, { sum }) => count + (sum ? Math.max(sum.dataPoints.length, 1) : 0), 0);
}

/** Throws if a sum does not say whether it holds changes or totals. */
export function sumsOf({ resourceMetrics }: Export): MessageInitShape<typeof ExportedSumSchema>[] {
  return resourceMetrics.flatMap(({ resource, scopeMetrics }) => {
    const program = digestOf("", resource?.attributes);
    return scopeMetrics.flatMap(({ scope, metrics }) => {
      const library = digestOf(`${program} ${scope?.name} ${scope?.version}`, scope?.attributes);
      return metrics.flatMap(({ name, sum }) => {
        if (!sum) return [];
        const cumulative = sum.aggregationTemporality === AggregationTemporality.CUMULATIVE;
        if (!cumulative && sum.aggregationTemporality !== AggregationTemporality.DELTA)
          throw new Error("a sum's aggregationTemporality must be 1, for delta, or 2, for cumulative");
        const points = sum.dataPoints
          .filter(({ flags }) => (flags & NO_VALUE_FLAG) === 0)
          .map((point) => pointOf(library, cumulative, point));
        return [{ name, cumulative, monotonic: sum.isMonotonic, points }];
      });
    });
  });
}
