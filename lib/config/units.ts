const UNITS: readonly (readonly [spellings: string, ms: number])[] = [
  ["ms|msecs?|milliseconds?", 1],
  ["s|secs?|seconds?", 1000],
  ["m|mins?|minutes?", 60_000],
  ["h|hrs?|hours?", 3_600_000],
  ["d|days?", 86_400_000],
];
const AMOUNT = /(?:\d+(?:\.\d+)?|\.\d+)/.source;
const UNIT = UNITS.map(([spellings]) => spellings).join("|");
const SIZE_PREFIXES = ["", "k", "m", "g", "t"];

/** These two match text in lower case. */
export const DURATION = RegExp(`^(?:${AMOUNT}|(?:${AMOUNT} ?(?:${UNIT}) ?)+)$`);
export const SIZE = RegExp(`^(${AMOUNT}) ?(?:(k|m|g|t)i?)?b?$`);

/** Milliseconds in a number of seconds, or in text such as "500ms", "30s" or "1h30m". Undefined if it is neither. */
export function parseDuration(value: unknown): number | undefined {
  if (typeof value === "number")
    return Number.isFinite(value * 1000) && value >= 0 ? Math.round(value * 1000) : undefined;
  if (typeof value !== "string") return undefined;
  const text = value.trim().toLowerCase();
  if (text.length > 40 || !DURATION.test(text)) return undefined;
  let totalMs = 0;
  for (const [, amount, unit] of text.matchAll(/([\d.]+) ?([a-z]*)/g)) {
    const [, ms = 0] = UNITS.find(([spellings]) => RegExp(`^(?:${spellings})$`).test(unit || "s")) ?? [];
    totalMs += Number(amount) * ms;
  }
  return Math.round(totalMs);
}

/** Bytes in a number, or in text such as "64KB" or "1G". The units are powers of 1,024. */
export function parseSize(value: unknown): number | undefined {
  if (typeof value === "number") return Number.isSafeInteger(value) && value >= 0 ? value : undefined;
  const match = typeof value === "string" && SIZE.exec(value.trim().toLowerCase());
  return match ? Math.round(Number(match[1]) * 1024 ** SIZE_PREFIXES.indexOf(match[2] ?? "")) : undefined;
}

/** At most two units: "450ms", "2.5s", "3m20s", "5h", "2d3h". */
export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 9950) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  const parts = [
    [Math.floor(seconds / 86_400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "m"],
    [seconds % 60, "s"],
  ] as const;
  const first = parts.findIndex(([amount]) => amount > 0);
  return parts
    .slice(first, first + 2)
    .map(([amount, unit]) => (amount > 0 ? `${amount}${unit}` : ""))
    .join("");
}

export function formatSize(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_PREFIXES.length - 1);
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(amount < 10 && power > 0 ? 1 : 0)} ${SIZE_PREFIXES[power]?.toUpperCase()}B`;
}

/** The longest that a child may rest for at a time. */
export const MAX_REST_MS = 366 * 86_400_000;
