// `pg2delta load` keeps a Postgres table equal to a series of published files; docs/load.md is its manual.
// A file goes through fetch/ (download), formats/ (rows of text), infer/ (names and types) and table/ (Postgres).
// Each of those folders imports only the ones before it.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type FileConfig, type Period, parseBound, periodOf } from "../config/files.js";
import type { Config } from "../config/schema.js";
import { asPg2DeltaError, hasCode, Pg2DeltaError } from "../errors.js";
import { type Connection, withConnection } from "../postgres/connection.js";
import { timeoutValue } from "../postgres/sql.js";
import type { Runtime } from "../runtime.js";
import { cannotKeepCopy } from "./fetch/published-file.js";
import type { MonthRange } from "./fetch/schedule.js";
import { type FileReport, type SeriesOptions, SeriesRun } from "./series.js";
import { resolveSettings, resolveTable } from "./table/catalog.js";
import { Control } from "./table/control.js";
import type { Destination } from "./table/replace.js";

export interface LoadOptions extends SeriesOptions {
  /** Names under `files`; all of them by default. */
  sources?: string[];
}

export interface LoadReport {
  sources: { name: string; table: string; period: Period; files: FileReport[]; error?: Pg2DeltaError }[];
}

/** The first failure of a run. The other months went on, and `report` tells of them all. */
export class LoadFailure extends Pg2DeltaError {
  readonly report: LoadReport;

  constructor(first: Pg2DeltaError, report: LoadReport) {
    super(first.code, first.message, { remedy: first.remedy, cause: first });
    this.report = report;
  }
}

export function failuresOf({ sources }: LoadReport): Pg2DeltaError[] {
  return sources.flatMap((series) => [series, ...series.files]).flatMap(({ error }) => error ?? []);
}

/** Brings each series' new and revised months into its table. Throws a `LoadFailure` if any of them failed. */
export async function load(config: Config, options: LoadOptions & Runtime = {}): Promise<LoadReport> {
  const selected = selectSeries(config, options.sources);
  const range = parseRange(options);
  const settings = `set lock_timeout = ${timeoutValue(config.source.lock_timeout.ms)}`;
  const report = await withConnection(config.source, { signal: options.signal, settings }, async (connection) => {
    const destinations = await resolveDestinations(connection, config, selected, options);
    await destinations[0].control.create().catch(explainDenial);
    const temporary = await mkdtemp(join(tmpdir(), "pg2delta-load-")).catch(cannotKeepCopy);
    const done: LoadReport = { sources: [] };
    try {
      for (const destination of destinations) {
        const run = new SeriesRun(destination, { ...options, ...range }, { config: config.folder, temporary });
        const outcome = await exclusively(destination, () => run.run()).then(
          (files) => ({ files }),
          (error) => ({ files: [], error: asPg2DeltaError(error) }),
        );
        if (connection.failure) throw connection.failure;
        const { series, table } = destination;
        done.sources.push({ name: series.name, table: table.sql, period: periodOf(series), ...outcome });
      }
    } finally {
      await rm(temporary, { recursive: true, force: true });
    }
    return done;
  });
  const [first] = failuresOf(report);
  if (first) throw new LoadFailure(first, report);
  return report;
}

export function selectSeries({ files }: Config, names: string[] = []): FileConfig[] {
  if (files.length === 0) {
    throw new Pg2DeltaError("CONFIG_INVALID", "the configuration has no files to load", {
      remedy: "Add a files section; docs/load.md shows one.",
    });
  }
  const unknown = names.find((name) => !files.some((file) => file.name === name));
  if (unknown !== undefined) {
    throw new Pg2DeltaError("USAGE", `there is no series named ${unknown}`, {
      remedy: `Choose from: ${files.map(({ name }) => name).join(", ")}.`,
    });
  }
  return files.filter(({ name }) => names.length === 0 || names.includes(name));
}

function explainDenial(cause: unknown): never {
  if (!hasCode(cause, "PERMISSION_DENIED")) throw cause;
  throw new Pg2DeltaError(cause.code, `cannot keep the control tables: ${cause.message}`, {
    remedy:
      "Give the role their schema: create schema _pg2delta authorization <role>, or grant it the one that exists.",
    cause,
  });
}

function parseRange({ all, ...range }: LoadOptions): MonthRange {
  const refuse = (message: string): never => {
    throw new Pg2DeltaError("USAGE", message, {
      remedy: "Pass --all, or a range such as --from 2024-04 --to 2024-12.",
    });
  };
  const parse = (input: string | undefined, end: "first" | "last"): string | undefined =>
    input === undefined ? undefined : (parseBound(input, end) ?? refuse(`"${input}" is not a month or a year`));
  const [from, to] = [parse(range.from, "first"), parse(range.to, "last")];
  if (from && to && to < from) refuse(`--to ${to} comes before --from ${from}`);
  if (all && (from || to)) refuse("--all excludes --from and --to");
  return { from, to };
}

/** Checks every setting before anything is downloaded. */
async function resolveDestinations(
  connection: Connection,
  { files }: Config,
  selected: FileConfig[],
  runtime: Runtime,
): Promise<Destination[]> {
  const owners = new Map<string, string>();
  const destinations: Destination[] = [];
  for (const series of files) {
    const table = await resolveTable(connection, series);
    if (owners.has(table.sql)) {
      throw new Pg2DeltaError("CONFIG_INVALID", `${owners.get(table.sql)} and ${series.name} both load ${table.sql}`, {
        remedy: "Give each series a table of its own, and join them with union all in the lake table's query.",
      });
    }
    owners.set(table.sql, series.name);
    if (!selected.includes(series)) continue;
    const declared = await resolveSettings(connection, series);
    const control = new Control(connection, series, table.sql);
    destinations.push({ connection, series, table, declared, control, runtime });
  }
  return destinations;
}

/** Held from before the first HEAD, so that a slow run cannot put an older file over a newer one. */
async function exclusively<T>({ connection, table }: Destination, work: () => Promise<T>): Promise<T> {
  const lock = "hashtextextended('pg2delta load ' || $1, 0)";
  await connection.query(`select pg_advisory_lock(${lock})`, [table.sql]).catch((cause) => {
    if (!hasCode(cause, "BUSY")) throw cause;
    throw new Pg2DeltaError("BUSY", `another load of ${table.sql} is running`, { remedy: cause.remedy, cause });
  });
  try {
    return await work();
  } finally {
    await connection.query(`select pg_advisory_unlock(${lock})`, [table.sql]);
  }
}
