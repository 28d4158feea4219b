/** `max_deleted` and `sync_every`, which hold a table back. Neither changes what its rows are. */
import type * as z from "zod/mini";
import { ambiguityOf, type Duration, parseDuration } from "../units.js";
import { optional, parsed } from "./values.js";

export type DeleteLimit = { percent: number } | { rows: number };

function parseLimit(text: string): DeleteLimit | undefined {
  if (/^\d+$/.test(text)) return { rows: Number(text) };
  const percent = Number(/^(\d+(?:\.\d+)?) ?%$/.exec(text)?.[1]);
  return percent <= 100 ? { percent } : undefined;
}

function parsePeriod(text: string): Duration | undefined {
  const period = parseDuration(text);
  return period?.ms ? period : undefined;
}

type Setting<T> = z.ZodMiniOptional<z.ZodMiniType<T, string | number>>;

export const guards: { max_deleted: Setting<DeleteLimit>; sync_every: Setting<Duration> } = {
  max_deleted: optional(
    parsed(parseLimit, "a share such as 10%, or a number of rows"),
    "The most rows that one version may lose, as a share or a number. Past it the table waits for sync --allow-deletes.",
  ),
  sync_every: optional(
    parsed(parsePeriod, "a duration above zero, such as 10 min", ambiguityOf),
    "How often a watch syncs the table. A plain sync takes every table.",
  ),
};
