/** The health of the lake's tables. It needs no Postgres, and takes no lock. */
import type { Config } from "../config/schema.js";
import type { TableConfig } from "../config/tables.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { asPg2DeltaError } from "../errors.js";
import { readState } from "../state/files.js";
import { dailyGrowth } from "../state/growth.js";
import { spansAfter } from "../state/spans.js";
import type { Span, State, TableState } from "../state/state.js";
import type { Storage } from "../storage/storage.js";
import { discovers, recordedTables } from "../tables/mirrors.js";
import { SECOND } from "../units.js";
import { horizonAt, judge } from "./freshness.js";
import type { Journal } from "./journal.js";
import type { Newest } from "./newest.js";
import type { TableStatus } from "./report.js";

/** A column's newest value at one version of a table, kept so that a run that changed nothing reads no log. */
interface Finding extends Newest {
  /** The table's id, its version and the column. */
  of: string;
}

/** Each table's files, by its name, as last measured. */
export type Sizes = Map<string, { at: string; files: number; bytes: number }>;

export interface LakeHealth {
  state: State | undefined;
  /** Of the entries and the discovered tables. */
  settings: TableConfig[];
  tables: TableStatus[];
}

/** Without `sizes`, files and sizes stay null, and a log is read only for a freshness column at a new version. */
export async function inspectTables(config: Config, journal: Journal, sizes?: Sizes): Promise<LakeHealth> {
  const { lake } = journal;
  if (!lake || (config.tables.length === 0 && !discovers(config)))
    return { state: undefined, settings: [], tables: [] };
  const failed = (status: TableStatus, error: unknown): TableStatus => ({
    ...status,
    error: asPg2DeltaError(error).toJSON(),
  });
  let state: State | undefined;
  try {
    state = await readState(lake, config.source.slot);
  } catch (error) {
    const names = config.tables.length > 0 ? config.tables.map(({ name }) => name) : [lake.location];
    return { state, settings: config.tables, tables: names.map((name) => failed(recorded(name), error)) };
  }

  const settings = recordedTables(config, state);
  const known = settings.some(({ freshness }) => freshness?.column) ? await journal.read<Finding>("freshness") : [];
  const findings: Finding[] = [];
  const tables: TableStatus[] = [];
  for (const table of settings) {
    const saved = state?.tables[table.name];
    const status = recorded(table.name, saved, state?.backlogs[table.name]);
    if (table.sync_every) status.sync_every_seconds = table.sync_every.ms / SECOND;
    try {
      const finding = saved && (await examine(status, table, saved, lake.at(table.name), known, sizes));
      if (finding) findings.push(finding);
      tables.push({ ...status, ...judge(table.freshness, status, Date.now()) });
    } catch (error) {
      tables.push(failed(status, error));
    }
  }
  if (findings.some((finding) => !known.includes(finding))) await journal.write("freshness", findings);
  return { state, settings, tables };
}

function recorded(name: string, saved?: TableState, backlog: Span[] = []): TableStatus {
  const inStepAt = saved && Date.parse(saved.pass?.time ?? saved.lastSuccess);
  return {
    name,
    freshness: null,
    age_seconds: null,
    newest: null,
    last_success: saved?.lastSuccess ?? null,
    last_change: saved?.lastChange ?? null,
    version: saved?.delta.version ?? null,
    rows: saved?.rows ?? null,
    files: null,
    size_bytes: null,
    dead_bytes: null,
    daily_growth_bytes: saved ? dailyGrowth(saved.growth, Date.now()) : null,
    delay_seconds: inStepAt ? Math.max(0, Date.now() - inStepAt) / SECOND : null,
    backlog_changes: saved ? spansAfter(saved, backlog).reduce((sum, { events }) => sum + events, 0) : null,
    sync_every_seconds: null,
    failure: null,
    publish_error: saved?.published?.failure,
    source_rows: saved?.cost?.last.rows ?? null,
    source_ms: saved?.cost?.last.ms ?? null,
    source_rows_total: saved?.cost?.total.rows ?? null,
    source_ms_total: saved?.cost?.total.ms ?? null,
  };
}

/** Fills in what only the table itself can tell, at the version that the state describes. */
async function examine(
  status: TableStatus,
  { name, freshness }: TableConfig,
  { delta }: TableState,
  storage: Storage,
  known: Finding[],
  sizes: Sizes | undefined,
): Promise<Finding | undefined> {
  let snapshot: Snapshot | undefined;
  const open = async (): Promise<Snapshot> => {
    const { DeltaTable } = await import("../delta/table.js");
    snapshot ??= (await DeltaTable.open(storage, { version: delta.version })).snapshot;
    return snapshot;
  };
  const at = `${delta.id}/${delta.version}`;
  if (sizes && sizes.get(name)?.at !== at) {
    const { files } = await open();
    sizes.set(name, { at, files: files.length, bytes: files.reduce((sum, { size }) => sum + size, 0) });
  }
  status.files = sizes?.get(name)?.files ?? null;
  status.size_bytes = sizes?.get(name)?.bytes ?? null;
  if (!freshness?.column) return undefined;

  const of = `${at}/${freshness.column}`;
  const horizon = horizonAt(Date.now(), freshness.every);
  let finding = known.find(
    (each) => each.of === of && (each.newest ?? -Infinity) <= horizon && horizon < (each.next ?? Infinity),
  );
  if (!finding) {
    const { findNewest } = await import("./newest.js");
    finding = { of, ...(await findNewest(storage, await open(), freshness.column, horizon)) };
  }
  status.newest = finding.newest === null ? null : new Date(finding.newest).toISOString();
  return finding;
}
