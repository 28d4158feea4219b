import { InvalidArgumentError } from "commander";
import type { Address } from "../health/export/server.js";
import { DAY, parseDuration } from "../units.js";

/** In milliseconds. */
export function period(text: string): number {
  const ms = parseDuration(text)?.ms ?? 0;
  if (ms >= 10 && ms <= 7 * DAY) return ms;
  throw new InvalidArgumentError("Expected a duration from 10ms to 7 days, such as 500ms or 5min.");
}

export function address(text: string): Address {
  const [, ipv6, host, port] = /^(?:\[(.+)\]:|([^:]+):)?(\d{1,5})$/.exec(text) ?? [];
  if (Number(port) <= 65535) return { host: ipv6 ?? host, port: Number(port) };
  throw new InvalidArgumentError("Expected a port, or an address and a port, such as 9187 or 0.0.0.0:9187.");
}
