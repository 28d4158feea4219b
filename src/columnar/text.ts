/** Decimals, dates and times to and from text, with no digit lost. */

export const NANOS_PER_DAY = 86_400_000_000_000n;

export function decimalText(unscaled: bigint, scale: number): string {
  if (scale === 0) return String(unscaled);
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, "0");
  return `${unscaled < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/** From days since 1970. Years outside 0 to 9999 carry a sign, as in ISO 8601. */
export function dateText(days: number): string {
  // The calendar repeats every 400 years, which brings any day within reach of Date.
  const cycles = Math.floor(days / 146_097);
  const iso = new Date((days - cycles * 146_097) * 86_400_000).toISOString();
  const year = Number(iso.slice(0, 4)) + cycles * 400;
  return `${year < 0 ? "-" : year > 9999 ? "+" : ""}${String(Math.abs(year)).padStart(4, "0")}${iso.slice(4, 10)}`;
}

/** From nanoseconds since midnight: six digits after the point, or nine where the last three are not zero. */
export function timeText(nanos: bigint): string {
  const clock = new Date(Number(nanos / 1_000_000_000n) * 1000).toISOString().slice(11, 19);
  const fraction = String(nanos % 1_000_000_000n).padStart(9, "0");
  return `${clock}.${fraction.replace(/000$/, "")}`;
}

/** From nanoseconds since 1970, without a zone. */
export function timestampText(nanos: bigint): string {
  const ofDay = ((nanos % NANOS_PER_DAY) + NANOS_PER_DAY) % NANOS_PER_DAY;
  return `${dateText(Number((nanos - ofDay) / NANOS_PER_DAY))}T${timeText(ofDay)}`;
}

const TIMESTAMP = /^([+-]?\d{4,6}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.(\d{1,9}))?)?\s*(Z|[+-]\d\d(?::?\d\d)?)?$/;

/** An ISO 8601 date or timestamp as nanoseconds since 1970, or undefined. With no zone, it is in UTC. */
export function parseTimestamp(text: string): bigint | undefined {
  const [, day, clock = "00:00", seconds = ":00", fraction = "", zone = "Z"] = TIMESTAMP.exec(text) ?? [];
  const offset = zone === "Z" ? zone : `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : "00"}`;
  const ms = Date.parse(`${day}T${clock}${seconds}${offset}`);
  // Date.parse would take 30 February for a day in March.
  if (Number.isNaN(ms) || !new Date(`${day}T00:00Z`).toJSON()?.startsWith(day)) return undefined;
  return BigInt(ms) * 1_000_000n + BigInt(fraction.padEnd(9, "0"));
}

/** A decimal's unscaled value. Undefined if the text is no number, or would have to be rounded. */
export function parseDecimal(text: string, scale: number): bigint | undefined {
  const [, sign, whole, fraction = "", exponent = "0"] =
    /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i.exec(text) ?? [];
  if (!whole && !fraction) return undefined;
  const digits = BigInt(sign + whole + fraction);
  const shift = scale + Number(exponent) - fraction.length;
  const factor = 10n ** BigInt(Math.abs(shift));
  if (shift >= 0) return digits * factor;
  return digits % factor === 0n ? digits / factor : undefined;
}
