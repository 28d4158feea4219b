/** Decimals, dates and times as text, with no digit lost. */

const NANOS_PER_DAY = 86_400_000_000_000n;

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
