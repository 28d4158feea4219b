// The transaction that replaces months: the table's shape, its rows and the control rows change together or not at all.
import type { FileConfig } from "../config/files.js";
import { asPg2DeltaError, hasCode } from "../errors.js";
import type { Connection } from "../postgres/connection.js";
import type { Runtime } from "../runtime.js";
import { type Alteration, definitions, planColumns, planIndexes } from "./alter.js";
import type { Control } from "./control.js";
import { copyRows, LINE_COLUMN, type PlannedFile, refused } from "./copy.js";
import type { MonthFile } from "./file.js";
import { type Counts, deleteMonth, type Merge, mergeByKey, refuseDuplicates, replaceAll, STAGE } from "./merge.js";
import { firstDay, type Month } from "./months.js";
import { findColumn, MONTH_COLUMN } from "./names.js";
import { planFile } from "./plan.js";
import { type Column, type DeclaredType, describeTarget, type TableName, type Target } from "./target.js";

/** A source and its table, for the length of a run. */
export interface Destination {
  connection: Connection;
  source: FileConfig;
  table: TableName;
  declared: DeclaredType[];
  control: Control;
  runtime: Runtime;
}

export interface Replacement {
  counts: Map<Month, Counts>;
  /** What was done to the table's shape. */
  alterations: string[];
}

interface Plan extends Merge {
  files: PlannedFile[];
  types: Column[];
  steps: Alteration[];
}

/** Takes several files only when rows have moved between them. */
export function replaceMonths(destination: Destination, files: MonthFile[]): Promise<Replacement> {
  const { connection, source, control, runtime } = destination;
  return connection.transaction(async () => {
    await connection.query("select set_config('timezone', $1, true)", [source.timezone ?? "UTC"]);
    const target = await describeTarget(connection, destination.table);
    const plan = await makePlan(destination, target, files);
    try {
      const counts = (await copyStraight(plan, target, runtime)) ?? (await copyThroughStage(plan, runtime));
      for (const { mappings, ...file } of plan.files) {
        const changed = Object.values(counts.get(file.month) as Counts).some((count) => count > 0);
        const columns = mappings.map(({ column }) => column);
        await control.recordLoad(file, columns, changed);
      }
      // Deferred constraints fail here, where the file can still be named.
      await connection.query("set constraints all immediate");
      return { counts, alterations: plan.steps.flatMap(({ summary }) => summary ?? []) };
    } catch (error) {
      const named = files.some(({ label }) => asPg2DeltaError(error).message.startsWith(label));
      throw named ? error : refused(error).within(files[0].label);
    }
  });
}

async function makePlan(destination: Destination, target: Target, files: MonthFile[]): Promise<Plan> {
  const { connection, source, declared, control } = destination;
  let types = target.columns;
  const planned = files.map((file): PlannedFile => {
    if (file.rows === 0) return { ...file, mappings: [] };
    try {
      const { columns, mappings } = planFile(source, file, types, declared);
      types = columns;
      return { ...file, mappings };
    } catch (error) {
      throw asPg2DeltaError(error).within(file.label);
    }
  });
  const key = (source.key ?? []).map((name) =>
    name === MONTH_COLUMN ? name : (findColumn(types, name)?.name ?? name),
  );
  const filled = new Set([
    ...planned.flatMap(({ mappings }) => mappings.map(({ column }) => column)),
    ...(await control.files()).flatMap(({ columns }) => columns),
  ]);
  if (target.exists && key.length === 0 && !target.columns.some(({ name }) => name === MONTH_COLUMN)) {
    const [row] = await connection.query(`select from ${target.sql} limit 1`);
    if (row) files[0].logger?.warn(`${target.sql} already has rows; with no key, they stay beside the loaded ones`);
  }
  const shapeless = !target.exists && types.length === 0;
  return {
    connection,
    table: target.sql,
    files: planned,
    key,
    types,
    columns: [...types.map(({ name }) => name).filter((name) => filled.has(name)), MONTH_COLUMN],
    steps: shapeless ? [] : [...planColumns(target, types), ...planIndexes(target, key)],
  };
}

async function alter({ connection, steps }: Plan): Promise<void> {
  for (const step of steps) await step.run(connection);
}

/**
 * The fast way, where there is nothing to compare. Undefined if it does not apply, or met a key twice:
 * the staged way can tell a moved row from a duplicate.
 */
async function copyStraight(plan: Plan, target: Target, runtime: Runtime): Promise<Map<Month, Counts> | undefined> {
  const { connection, table, files, key, steps } = plan;
  const [file] = files;
  // An alteration locks readers out until the commit, so it waits until the rows are staged.
  if (files.length > 1 || (target.exists && steps.length > 0 && file.rows > 0)) return undefined;
  const hasMonths = target.columns.some(({ name }) => name === MONTH_COLUMN);
  const occupied = hasMonths && (await monthsPresent(connection, table, [file.month])).size > 0;
  if (occupied && key.length > 0 && file.rows > 0) return undefined;
  try {
    return await connection.savepoint(async () => {
      await alter(plan);
      const deleted = occupied ? await deleteMonth(connection, table, file) : 0;
      if (file.rows > 0) await copyRows(connection, table, file, false, runtime);
      return new Map([[file.month, { inserted: file.rows, updated: 0, deleted }]]);
    });
  } catch (error) {
    if (key.length > 0 && hasCode(error, "DUPLICATE_KEY")) return undefined;
    throw error;
  }
}

async function copyThroughStage(plan: Plan, runtime: Runtime): Promise<Map<Month, Counts>> {
  const { connection, files, columns, types, key } = plan;
  const staged = types.filter(({ name }) => name !== MONTH_COLUMN && columns.includes(name));
  await connection.query(
    `set local work_mem = '64MB';
     create temporary table ${STAGE} (${definitions(staged)}, ${MONTH_COLUMN} date, ${LINE_COLUMN} bigint) on commit drop`,
  );
  for (const file of files) if (file.rows > 0) await copyRows(connection, STAGE, file, true, runtime);
  if (key.length > 0) await refuseDuplicates(plan);
  await alter(plan);
  return key.length > 0 ? mergeByKey(plan) : replaceAll(plan);
}

/** Which of these months have rows in the table. Asking for a minimum keeps the planner on the index. */
export async function monthsPresent(connection: Connection, table: string, months: Month[]): Promise<Set<Month>> {
  const rows = await connection.query<{ month: Month }>(
    `select to_char(_asked._day, 'YYYY-MM') as month from unnest($1::date[]) as _asked (_day)
     where _asked._day = (select min(${MONTH_COLUMN}) from ${table} where ${MONTH_COLUMN} >= _asked._day)`,
    [months.map(firstDay)],
  );
  return new Set(rows.map(({ month }) => month));
}
