import { fileRetention, type Retention } from "../delta/log/properties.js";
import { loadSnapshot, type Snapshot } from "../delta/log/snapshot.js";
import { type VacuumResult, vacuum } from "../delta/maintenance/vacuum.js";
import { asPg2DeltaError, Pg2DeltaError } from "../errors.js";
import type { Runtime } from "../runtime.js";
import { formatBytes, formatDuration, HOUR, parseDuration, plural } from "../units.js";
import { printable } from "./kit/terminal.js";
import type { LakeTable } from "./lake-tables.js";

export interface VacuumOptions {
  retain?: string;
  dryRun?: boolean;
  force?: boolean;
}

interface TableReport extends VacuumResult {
  name: string;
  retain_ms?: number;
  /** Why the table was left alone. */
  skipped?: string;
  error?: Pg2DeltaError;
}

export interface VacuumReport {
  dry_run: boolean;
  tables: TableReport[];
}

/** Vacuums each table; one that fails does not stop the others. */
export async function vacuumLake(tables: LakeTable[], options: VacuumOptions, runtime: Runtime): Promise<VacuumReport> {
  const asked = askedRetention(options);
  const reports: TableReport[] = [];
  for (const table of tables) {
    const report = { name: table.name, files: [], bytes: 0 };
    try {
      reports.push({ ...report, ...(await vacuumTable(table, asked, options, runtime)) });
    } catch (error) {
      runtime.signal?.throwIfAborted();
      reports.push({ ...report, error: asPg2DeltaError(error).within(table.name) });
    }
  }
  return { dry_run: Boolean(options.dryRun), tables: reports };
}

function askedRetention({ retain, force, dryRun }: VacuumOptions): number | undefined {
  if (retain === undefined) return undefined;
  const ms = parseDuration(retain)?.ms;
  if (ms === undefined) {
    throw new Pg2DeltaError("USAGE", `--retain ${retain} is not a duration`, { remedy: "Write it as 7d or 12h." });
  }
  if (ms >= HOUR || force || dryRun) return ms;
  throw new Pg2DeltaError("USAGE", `--retain ${retain} could delete files that a running query still reads`, {
    remedy: "Retain at least 1h, or add --force.",
  });
}

async function vacuumTable(
  table: LakeTable,
  asked: number | undefined,
  { force, dryRun }: VacuumOptions,
  runtime: Runtime,
): Promise<Partial<TableReport>> {
  const snapshot = await loadSnapshot(table.storage);
  if (!snapshot) return { skipped: "it has not been synced yet" };
  const own = ownRetention(table, snapshot);
  const retainMs = own === "forever" ? (force ? asked : undefined) : (asked ?? own);
  if (retainMs === undefined) return { skipped: "it retains every version; --retain with --force overrides that" };
  return { retain_ms: retainMs, ...(await vacuum(table.storage, snapshot, { retainMs, dryRun }, runtime)) };
}

/** Until the next sync, the configuration and the table may disagree; the longer retention holds. */
function ownRetention({ config }: LakeTable, { metadata }: Snapshot): Retention {
  const stored = fileRetention(metadata);
  return stored === "forever" || config?.retain === "forever" ? "forever" : Math.max(stored, config?.retain.ms ?? 0);
}

export function renderVacuum({ dry_run, tables }: VacuumReport): string {
  const lines = tables.flatMap(({ name, files, bytes, retain_ms = 0, skipped, error }) => {
    if (error) return [`${name}: failed`];
    if (skipped) return [`${name}: left alone, as ${skipped}`];
    const kept = retain_ms === 0 ? "only the latest version" : `the last ${formatDuration(retain_ms)}`;
    if (files.length === 0) return [`${name}: nothing to delete, keeping ${kept}`];
    const amount = `${plural(files.length, "file")} (${formatBytes(bytes)}), keeping ${kept}`;
    return dry_run
      ? [`${name}: would delete ${amount}`, ...files.map((file) => `  ${file}`)]
      : [`${name}: deleted ${amount}`];
  });
  return lines.map((line) => printable(line)).join("\n");
}
