/** `stage`: first loads in parts, which other processes and machines write. `sync` does what is left, and commits. */
import type { Config } from "../config/schema.js";
import { interruptible, Pg2DeltaError } from "../errors.js";
import { type Manifest, ManifestStore, readLoads } from "../pipeline/manifest.js";
import { exclusively, openPipeline, type Pipeline, type PipelineOptions, withSession } from "../pipeline/pipeline.js";
import { analyseTable, isNewlyAnalysed, type PreparedTable, prepareTables } from "../pipeline/prepare.js";
import { mapTables, type OrFailure, TableFailure } from "../pipeline/table-failure.js";
import { setUpTables } from "../sync/observe.js";
import { whyNotSameLoad } from "../sync/ranges/plan.js";
import { planLoads } from "../sync/ranges/stage.js";
import { writeRanges } from "../sync/ranges/write-ranges.js";
import { plural } from "../units.js";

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
    const outcomes = await withSession(config, options, async (session) => {
      if (parts === undefined) return writePart(await openPipeline(session, config, options), part as number);
      return exclusively(session, config, async () => cut(await openPipeline(session, config, options), options));
    });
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

async function cut(pipeline: Pipeline, { parts, adopt }: StageOptions): Promise<OrFailure<Outcome>[]> {
  const { tables, capture } = await setUpTables(pipeline, { create: true, adopt });
  return mapTables(
    pipeline,
    await planLoads(pipeline, tables, capture, parts),
    async ({ config, lakeStatus, load }) => {
      if (lakeStatus.exists) return { config };
      if (!load)
        return { config, report: { skipped: "only a `table:` that follows its own indexed key is cut into ranges" } };
      const { manifest, store } = load;
      return { config, report: { ranges: manifest.bounds.length + 1, staged: (await store.receipts(manifest)).size } };
    },
  );
}

/** It takes no lock and changes no state, so any number may run at once, and beside a sync. */
async function writePart(pipeline: Pipeline, part: number): Promise<OrFailure<Outcome>[]> {
  const { config, lake } = pipeline;
  const loads = await readLoads(lake, config.source.slot);
  const pending = config.tables.filter(({ name }) => loads.has(name)).map((table) => ({ config: table }));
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
  return mapTables(pipeline, await prepareTables(pipeline, pending, {}), async (prepared) => {
    const table = isNewlyAnalysed(prepared) ? prepared : await analyseTable(pipeline, prepared);
    const manifest = loads.get(table.config.name) as Manifest;
    return {
      config: table.config,
      report: table.lakeStatus.exists ? undefined : await writeShare(pipeline, table, manifest, part),
    };
  });
}

async function writeShare(
  pipeline: Pipeline,
  table: PreparedTable,
  manifest: Manifest,
  part: number,
): Promise<Partial<StagedTableReport>> {
  const ranges = manifest.bounds.length + 1;
  const stale = whyNotSameLoad(pipeline, table, manifest);
  if (stale) return { ranges, skipped: `${stale}, so it must be cut again` };
  const store = new ManifestStore(pipeline.lake, pipeline.config.source.slot, table.config.name);
  const [outcome] = await Promise.allSettled([writeRanges(pipeline, { table, manifest, store }, part)]);
  if ((await store.read())?.id !== manifest.id) {
    await store.removeLeftovers(manifest.id);
    return { ranges, skipped: "another run ended this load meanwhile" };
  }
  if (outcome.status === "rejected") throw outcome.reason;
  const { receipts, written, fetched } = outcome.value;
  return { ranges, staged: receipts.size, written, fetched };
}
