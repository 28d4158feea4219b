/** Keeps the values of some columns out of the log. Commits and checkpoints both pass their files through here. */
import type { Add, Metadata } from "./actions.js";

/** A JSON list of the columns that have no minimum or maximum in the log. */
export const EXCLUDED_STATISTICS_PROPERTY = "pg2delta.statistics.exclude";

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.e+-]*/gi;

export function excludedColumns({ configuration }: Metadata): string[] {
  return JSON.parse(configuration?.[EXCLUDED_STATISTICS_PROPERTY] ?? "[]");
}

/** Counts of rows and nulls stay. */
export function withoutExcluded(metadata: Metadata): (add: Add) => Add {
  const excluded = excludedColumns(metadata);
  return (add) => (excluded.length > 0 && add.stats ? { ...add, stats: withoutBounds(add.stats, excluded) } : add);
}

/** JSON.parse would round a long, so numbers come as text, under a name that no column can have. */
export function parseExactly(
  stats: string,
): Partial<Record<"minValues" | "maxValues" | "nullCount", Record<string, string | { " ": string }>>> {
  return JSON.parse(stats.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? token : `{" ":"${token}"}`)));
}

function withoutBounds(stats: string, columns: string[]): string | undefined {
  try {
    const parsed = parseExactly(stats);
    for (const column of columns) for (const bounds of [parsed.minValues, parsed.maxValues]) delete bounds?.[column];
    return JSON.stringify(parsed).replace(/\{" ":"([^"]*)"\}/g, "$1");
  } catch {
    // Another writer's statistics may not be JSON. They are optional.
    return undefined;
  }
}
