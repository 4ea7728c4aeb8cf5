// The amounts and meters of spending reports. An amount is counted as a whole number of units, so that sums are exact.

/** A unit is 10 to the power of minus this. */
const DECIMALS = 12;
const DECIMAL = /^(?=\.?\d)(\d{0,40})(?:\.(\d{0,60}))?(?:e([+-]?\d{1,3}))?$/i;

/** The most that one report may add. */
export const MAX_AMOUNT = 1e12;
export const MAX_ID_LENGTH = 200;
export const METER = /^[A-Za-z][A-Za-z0-9_.-]{0,63}$/;
export const METER_RULE = "a letter, then up to 63 letters, digits, underscores, hyphens or dots";

/** The units in a number or its decimal text, to the nearest one. Undefined if it is negative or not a finite number. */
export function parseUnits(amount: number | string): bigint | undefined {
  const [match, whole = "", fraction = "", exponent = "0"] = DECIMAL.exec(String(amount)) ?? [];
  if (match === undefined) return undefined;
  const digits = BigInt(whole + fraction);
  const shift = DECIMALS + Number(exponent) - fraction.length;
  if (shift >= 0) return digits * 10n ** BigInt(shift);
  const divisor = 10n ** BigInt(-shift);
  return (digits + divisor / 2n) / divisor;
}

/** For an amount that is known to be valid. */
export function unitsOf(amount: number | string): bigint {
  return parseUnits(amount) ?? 0n;
}

export function numberOf(units: bigint): number {
  return Number(`${units}e-${DECIMALS}`);
}

export function isTooLarge(units: bigint): boolean {
  return units > unitsOf(MAX_AMOUNT);
}

/** Why a report cannot be counted, if it cannot. */
export function reportProblem(meter: string, amount: number | string, id: string): string | undefined {
  const units = parseUnits(amount);
  if (!METER.test(meter)) return `a meter's name must be ${METER_RULE}`;
  if (units === undefined || isTooLarge(units))
    return "an amount must be a number from 0 to 1e12, such as 0.03";
  return id.length > MAX_ID_LENGTH ? `an id must have at most ${MAX_ID_LENGTH} characters` : undefined;
}

/** For people: "0.0312", "19.98", "2,000,000". */
export function formatAmount(amount: number): string {
  const rounded = Number(amount < 1 ? amount.toPrecision(4) : amount.toFixed(4));
  return String(rounded).replace(/^\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}
