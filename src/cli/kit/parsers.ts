/** Parsers for the values of flags. */
import { InvalidArgumentError } from "commander";
import { ambiguityOf, DAY, parseDuration } from "../../units.js";

export function wholeNumber(text: string): number {
  if (/^\d{1,15}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a whole number.");
}

export function countOrAll(text: string): number {
  return text === "all" ? Number.POSITIVE_INFINITY : wholeNumber(text);
}

/** For a flag that may be given several times. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** In milliseconds. */
export function period(text: string): number {
  const ms = parseDuration(text)?.ms ?? 0;
  if (ms >= 10 && ms <= 7 * DAY) return ms;
  throw new InvalidArgumentError(
    ambiguityOf(text) ?? "Expected a duration from 10ms to 7 days, such as 500ms or 5min.",
  );
}

export function address(text: string): { host?: string; port: number } {
  const [, ipv6, host, port] = /^(?:\[(.+)\]:|([^:]+):)?(\d{1,5})$/.exec(text) ?? [];
  if (Number(port) <= 65535) return { host: ipv6 ?? host, port: Number(port) };
  throw new InvalidArgumentError("Expected a port, or an address and a port, such as 9187 or 0.0.0.0:9187.");
}
