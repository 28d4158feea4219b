import { DAY } from "../units.js";

/** The bytes written to a table, each counting less as it ages. At a steady rate, that comes to one day's bytes. */
export interface Growth {
  bytes: number;
  /** ISO time. */
  at: string;
}

export function dailyGrowth(growth: Growth | undefined, now: number): number {
  return growth ? Math.round(growth.bytes * Math.exp(Math.min(0, Date.parse(growth.at) - now) / DAY)) : 0;
}

export function grownBy(growth: Growth | undefined, bytes: number): Growth | undefined {
  const now = new Date();
  return bytes === 0 ? growth : { bytes: dailyGrowth(growth, now.getTime()) + bytes, at: now.toISOString() };
}
