import { shortRetention } from "../config/retention.js";
import type { Config } from "../config/schema.js";
import { loadSnapshot } from "../delta/log/snapshot.js";
import { vacuumRetention } from "../delta/maintenance/retention.js";
import { type VacuumResult, vacuum } from "../delta/maintenance/vacuum.js";
import { Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { publishing } from "../tables/publishing.js";
import { ambiguityOf, HOUR, parseDuration } from "../units.js";
import { reportOnEach, storedTables } from "./stored-tables.js";

export interface VacuumOptions extends Runtime {
  /** By default, all. */
  tables?: string[];
  /** A duration, in place of each table's own retention. */
  retain?: string;
  dryRun?: boolean;
  /** Allows a `retain` under an hour, or on a table that retains forever. */
  force?: boolean;
}

interface Vacuumed extends VacuumResult {
  retain_ms?: number;
  /** Why the table was left alone. */
  skipped?: string;
}

export interface VacuumReport {
  dry_run: boolean;
  tables: (Vacuumed & { name: string; error?: Pg2DeltaError })[];
}

/** Deletes the files that only expired versions need. A table that fails does not stop the others. */
export async function vacuumLake(config: Config, options: VacuumOptions = {}): Promise<VacuumReport> {
  const { force, dryRun = false } = options;
  const chosen = await storedTables(config, options.tables, options.signal);
  const asked = askedRetention(options);
  const short = asked === undefined && shortRetention(chosen.flatMap((table) => table.config ?? []));
  if (short) options.logger?.warn(`${short.message}. ${short.remedy}`);
  const tables = await reportOnEach<Vacuumed>(chosen, { files: [], bytes: 0 }, options, async (table) => {
    const snapshot = await loadSnapshot(table.storage);
    if (!snapshot) return { skipped: "it has not been synced yet" };
    const retain = table.config?.retain;
    const configured = retain === "forever" ? retain : retain?.ms;
    const retainMs = vacuumRetention(snapshot.metadata, { configured, asked, force });
    if (retainMs === "forever") return { skipped: "it retains every version; --retain with --force overrides that" };
    const runtime = publishing(config, table.name, options);
    return { retain_ms: retainMs, ...(await vacuum(table.storage, snapshot, { retainMs, dryRun }, runtime)) };
  });
  return { dry_run: dryRun, tables };
}

function askedRetention({ retain, force, dryRun }: VacuumOptions): number | undefined {
  if (retain === undefined) return undefined;
  const ms = parseDuration(retain)?.ms;
  if (ms === undefined) {
    const problem = ambiguityOf(retain) ?? `${retain} is not a duration`;
    throw new Pg2DeltaError("USAGE", `--retain ${problem}`, { remedy: "Write it as 7d or 12h." });
  }
  if (ms >= HOUR || force || dryRun) return ms;
  throw new Pg2DeltaError("USAGE", `--retain ${retain} could delete files that a running query still reads`, {
    remedy: "Retain at least 1h, or add --force.",
  });
}
