import { create } from "@bufbuild/protobuf";
import { type Duration, DurationSchema } from "@bufbuild/protobuf/wkt";

/** Null, which stands for "none" or "never" in stored state, becomes an unset field. */
export function toDuration(ms: number | null | undefined): Duration | undefined {
  if (ms === null || ms === undefined) return undefined;
  const whole = Math.round(ms);
  return create(DurationSchema, { seconds: BigInt(Math.trunc(whole / 1000)), nanos: (whole % 1000) * 1e6 });
}

export function toMs(duration: Duration | undefined): number | null {
  return duration === undefined ? null : Number(duration.seconds) * 1000 + duration.nanos / 1e6;
}
