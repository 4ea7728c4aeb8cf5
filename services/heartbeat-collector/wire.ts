// Heartbeat levels as protobuf enums, and back. They need a table because `none` is spelled otherwise there.
import { Level } from "../../gen/heartwood/heartbeat/v1/heartbeat_pb.ts";

export const LEVEL_CODES = {
  none: Level.UNSPECIFIED,
  info: Level.INFO,
  warning: Level.WARNING,
  critical: Level.CRITICAL,
  fatal: Level.FATAL,
} as const;

/** Undefined for a code that only a newer version knows. */
export function levelOf(code: Level): keyof typeof LEVEL_CODES | undefined {
  return (Object.keys(LEVEL_CODES) as (keyof typeof LEVEL_CODES)[]).find(
    (level) => LEVEL_CODES[level] === code,
  );
}
