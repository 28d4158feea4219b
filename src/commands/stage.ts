/** `stage`: first loads in parts, which other processes and machines write. `sync` does what is left, and commits. */

import type { Config } from "../config/schema.js";
import { interruptible, Pg2DeltaError } from "../errors.js";
import { setUpTables } from "../pipeline/observe.js";
import { Pipeline } from "../pipeline/pipeline.js";
import type { PipelineOptions } from "../pipeline/session.js";
import { type Manifest, ManifestStore, readLoads } from "../state/manifest.js";
import type { Context } from "../tables/context.js";
import { mapTables, type OrFailure, TableFailure } from "../tables/failure.js";
import { type PreparedTable, prepareTables, withManifests } from "../tables/prepare.js";
import { plural } from "../units.js";
import { planLoads, whyNotSameLoad } from "../write/ranges/plan.js";
import { writeRanges } from "../write/ranges/write-ranges.js";

/** Give exactly one of `parts` and `part`. */
export interface StageOptions extends PipelineOptions {
  /** Make the slot, and cut the pending first loads into this many parts. */
  parts?: number;
  /** Write this part, counting from 0. */
  part?: number;
  /** With `parts`: take over a slot that this pipeline did not create. */
  adopt?: boolean;
}

export interface StagedTableReport {
  name: string;
  /** How many ranges it is cut into; 0 if none. */
  ranges: number;
  /** How many of those are written by now, by any part. */
  staged: number;
  /** The ranges that this call wrote, and the rows that it read. */
  written: number;
  fetched: number;
  /** Why it is left to `sync`. */
  skipped?: string;
  error?: ReturnType<Pg2DeltaError["toJSON"]>;
}

export interface StageReport {
  /** That of the first table that failed, or 0. */
  exit_code: number;
  /** The tables whose first load is pending. */
  tables: StagedTableReport[];
}

type Outcome = { config: PreparedTable["config"]; report?: Partial<StagedTableReport> };

/** A table that fails does not stop the others; its error is in the report. */
export function stage(config: Config, options: StageOptions): Promise<StageReport> {
  return interruptible(options.signal, async () => {
    const { parts, part } = checked(options);
    const outcomes = await Pipeline.inspect(config, { ...options, lock: parts !== undefined }, (context) =>
      parts === undefined ? writePart(context, part as number) : cut(context, options),
    );
    const none = { ranges: 0, staged: 0, written: 0, fetched: 0 };
    const tables = outcomes.flatMap((outcome): StagedTableReport[] => {
      const report = outcome instanceof TableFailure ? { error: outcome.error.toJSON() } : outcome.report;
      return report ? [{ name: outcome.config.name, ...none, ...report }] : [];
    });
    return { exit_code: outcomes.find((outcome) => outcome instanceof TableFailure)?.error.exitCode ?? 0, tables };
  });
}

function checked(options: StageOptions): StageOptions {
  const { parts, part } = options;
  const isValid = parts === undefined ? isAtLeast(part, 0) : part === undefined && isAtLeast(parts, 1);
  if (isValid) return options;
  throw new Pg2DeltaError("USAGE", "stage takes either --parts, from 1, or --part, from 0", {
    remedy: "Run `stage --parts N` once, then `stage --part I` for each I from 0 to N - 1, then `sync`.",
  });
}

function isAtLeast(value: number | undefined, least: number): boolean {
  return Number.isSafeInteger(value) && (value as number) >= least;
}

async function cut(context: Context, { parts, adopt }: StageOptions): Promise<OrFailure<Outcome>[]> {
  const { tables, capture } = await setUpTables(context, { create: true, adopt });
  return mapTables(
    context,
    await planLoads(context, tables, capture, parts),
    async ({ config, phase }): Promise<Outcome> => {
      if (phase.kind === "following") return { config };
      if (phase.kind === "new")
        return { config, report: { skipped: "only a `table:` that follows its own indexed key is cut into ranges" } };
      const receipts = await new ManifestStore(context.lake, context.config.source.slot, config.name).receipts(
        phase.manifest,
      );
      return { config, report: { ranges: phase.manifest.bounds.length + 1, staged: receipts.size } };
    },
  );
}

/** It takes no lock and changes no state, so any number may run at once, and beside a sync. */
async function writePart(context: Context, part: number): Promise<OrFailure<Outcome>[]> {
  const { config, lake } = context;
  const loads = await readLoads(lake, config.source.slot);
  const pending = config.tables.filter(({ name }) => loads.has(name)).map((table) => ({ config: table, request: {} }));
  const parts = Math.max(...pending.map(({ config: { name } }) => (loads.get(name) as Manifest).parts));
  if (pending.length > 0 && part >= parts) {
    throw new Pg2DeltaError(
      "USAGE",
      `there is no part ${part}: the load is cut into ${plural(parts, "part")}, counted from 0`,
      {
        remedy: `Give a part up to ${parts - 1}, or run \`stage --parts ${part + 1}\` first.`,
      },
    );
  }
  return mapTables(context, await withManifests(context, await prepareTables(context, pending)), async (table) => ({
    config: table.config,
    report: table.phase.kind === "loading" ? await writeShare(context, table, table.phase.manifest, part) : undefined,
  }));
}

async function writeShare(
  context: Context,
  table: PreparedTable,
  manifest: Manifest,
  part: number,
): Promise<Partial<StagedTableReport>> {
  const ranges = manifest.bounds.length + 1;
  const stale = whyNotSameLoad(context, table, manifest);
  if (stale) return { ranges, skipped: `${stale}, so it must be cut again` };
  const store = new ManifestStore(context.lake, context.config.source.slot, table.config.name);
  const [outcome] = await Promise.allSettled([writeRanges(context, table, manifest, { part })]);
  if ((await store.read())?.id !== manifest.id) {
    await store.removeLeftovers(manifest.id);
    return { ranges, skipped: "another run ended this load meanwhile" };
  }
  if (outcome.status === "rejected") throw outcome.reason;
  const { receipts, written, fetched } = outcome.value;
  return { ranges, staged: receipts.size, written, fetched };
}
