// What the bundles get for protobuf-es's makers of a Timestamp or a Duration, which would have it decode its own descriptors.
import type { Duration, Timestamp } from "@bufbuild/protobuf/wkt";

export function timestampFromMs(ms: number): Timestamp {
  const seconds = Math.floor(ms / 1000);
  const nanos = (ms - seconds * 1000) * 1e6;
  return { $typeName: "google.protobuf.Timestamp", seconds: BigInt(seconds), nanos };
}

export function timestampFromDate(date: Date): Timestamp {
  return timestampFromMs(date.getTime());
}

export function timestampNow(): Timestamp {
  return timestampFromMs(Date.now());
}

export function durationFromMs(ms: number): Duration {
  const seconds = Math.trunc(ms / 1000);
  const nanos = (ms - seconds * 1000) * 1e6;
  return { $typeName: "google.protobuf.Duration", seconds: BigInt(seconds), nanos };
}
