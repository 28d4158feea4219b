// load/table writes files to Postgres, by COPY: https://www.postgresql.org/docs/current/sql-copy.html
// This is the transaction that replaces months: the table's columns, its rows and the control rows change together.
import { isDeepStrictEqual } from "node:util";
import type { FileConfig } from "../../config/files.js";
import { asPg2DeltaError, hasCode, messageOf, Pg2DeltaError } from "../../errors.js";
import type { Month } from "../../io/months.js";
import type { Connection } from "../../postgres/connection.js";
import type { Runtime } from "../../runtime.js";
import type { MonthFile } from "../infer/month-file.js";
import { findColumn, MONTH_COLUMN } from "../infer/names.js";
import { type Alteration, definitions, planColumns, planIndexes } from "./alter.js";
import {
  type DeclaredType,
  describeTable,
  hasMonths,
  type LoadTable,
  monthsPresent,
  type TableColumn,
  type TableName,
} from "./catalog.js";
import type { Control } from "./control.js";
import { copyRows, LINE_COLUMN, refused } from "./copy.js";
import { type Mapping, planFile } from "./mapping.js";
import {
  type Counts,
  deleteMonth,
  isChange,
  mergeByKey,
  refuseDuplicates,
  replaceAll,
  STAGE,
  type StagedFiles,
} from "./merge.js";

/** A series and its table, for the length of a run. */
export interface Destination {
  connection: Connection;
  series: FileConfig;
  table: TableName;
  declared: DeclaredType[];
  control: Control;
  runtime: Runtime;
}

interface Replacement {
  counts: Map<Month, Counts>;
  /** What was done to the table's shape. */
  alterations: string[];
}

/** The table's columns once it can take the files, and where each file's fields go. */
interface Shape {
  types: TableColumn[];
  mappings: Mapping[][];
  warnings: string[];
}

interface ReplacePlan extends StagedFiles, Shape {
  steps: Alteration[];
  /** To call once the rows are copied: throws unless all of them fit the plan. */
  confirm(): void;
}

/**
 * Takes several files only when rows have moved between them.
 *
 * To read a file once, and while Postgres works, the plan is guessed from the first rows and checked against all of
 * them after the copy. Whatever goes wrong before that check is rolled back and done again with no guessing.
 */
export async function replaceMonths(destination: Destination, files: MonthFile[]): Promise<Replacement> {
  let guessing = files.some(({ complete }) => !complete);
  try {
    return await attempt(destination, files, () => {
      guessing = false;
    });
  } catch (error) {
    if (!guessing || asPg2DeltaError(error).exitCode !== 3) throw error;
    destination.runtime.logger?.debug(`reading the whole file first, after this: ${messageOf(error)}`);
  }
  for (const file of files) {
    await file.readToEnd().catch((error) => Promise.reject(asPg2DeltaError(error).within(file.label)));
  }
  return attempt(destination, files);
}

function attempt(destination: Destination, files: MonthFile[], onConfirmed?: () => void): Promise<Replacement> {
  const { connection, series, control, runtime } = destination;
  return connection.transaction(async () => {
    await connection.query("select set_config('timezone', $1, true)", [series.timezone ?? "UTC"]);
    const target = await describeTable(connection, destination.table);
    const plan = await makePlan(destination, target, files, onConfirmed);
    try {
      const counts = (await copyStraight(plan, target)) ?? (await copyThroughStage(plan));
      for (const [index, file] of files.entries()) {
        const columns = plan.mappings[index].map(({ column }) => column);
        await control.recordLoad(file, columns, isChange(counts.get(file.month) as Counts));
      }
      // Deferred constraints fail here, where the file can still be named.
      await connection.query("set constraints all immediate");
      for (const warning of plan.warnings) runtime.logger?.warn(warning);
      return { counts, alterations: plan.steps.flatMap(({ summary }) => summary ?? []) };
    } catch (error) {
      const named = files.some(({ label }) => messageOf(error).startsWith(label));
      throw named ? error : refused(error).within(files[0].label);
    }
  });
}

function planShape({ series, declared }: Destination, target: LoadTable, files: MonthFile[]): Shape {
  const shape: Shape = { types: target.columns, mappings: files.map(() => []), warnings: [] };
  for (const [index, file] of files.entries()) {
    if (file.rows === 0) continue;
    try {
      const warnings: string[] = [];
      const { columns, mappings } = planFile({ series, file, warnings }, shape.types, declared);
      shape.types = columns;
      shape.mappings[index] = mappings;
      shape.warnings.push(...warnings.map((warning) => `${file.label}: ${warning}`));
    } catch (error) {
      throw asPg2DeltaError(error).within(file.label);
    }
  }
  return shape;
}

async function makePlan(
  destination: Destination,
  target: LoadTable,
  files: MonthFile[],
  onConfirmed?: () => void,
): Promise<ReplacePlan> {
  const { connection, series, control } = destination;
  const shape = planShape(destination, target, files);
  const { types, mappings } = shape;
  const key = (series.key ?? []).map((name) => findColumn(types, name)?.name ?? name);
  const filled = new Set([
    ...mappings.flat().map(({ column }) => column),
    ...(await control.files()).flatMap(({ columns }) => columns),
  ]);
  const hasOtherRows =
    target.exists &&
    key.length === 0 &&
    !hasMonths(target) &&
    (await connection.query(`select from ${target.sql} limit 1`)).length > 0;
  const plan: ReplacePlan = {
    ...shape,
    connection,
    table: target.sql,
    files,
    key,
    columns: [...types.map(({ name }) => name).filter((name) => filled.has(name)), MONTH_COLUMN],
    // An empty first file gives no columns to make a table of.
    steps: types.length === 0 ? [] : [...planColumns(target, types), ...planIndexes(target, key)],
    confirm(): void {
      const proven = planShape(destination, target, files);
      if (!isDeepStrictEqual([proven.types, proven.mappings], [types, mappings])) {
        throw new Pg2DeltaError("INVALID_VALUE", "later rows call for other types than the first ones");
      }
      plan.warnings = proven.warnings;
      if (hasOtherRows)
        plan.warnings.push(`${target.sql} already had rows; with no key, they stay beside the loaded ones`);
      onConfirmed?.();
    },
  };
  return plan;
}

async function alter({ connection, steps }: ReplacePlan): Promise<void> {
  for (const step of steps) await step.run(connection);
}

/**
 * The fast way, where there is nothing to compare. Undefined if it does not apply, or met a key twice:
 * the staged way can tell a moved row from a duplicate.
 */
async function copyStraight(plan: ReplacePlan, target: LoadTable): Promise<Map<Month, Counts> | undefined> {
  const { connection, table, files, key, steps, mappings } = plan;
  const [file] = files;
  // An alteration locks readers out until the commit, so it waits until the rows are staged.
  if (files.length > 1 || (target.exists && steps.length > 0 && file.rows > 0)) return undefined;
  // COPY would give a column that this file lacks the user's default, not null.
  const lacks = (name: string): boolean => name !== MONTH_COLUMN && !mappings[0].some(({ column }) => column === name);
  const usersOwn = plan.types.filter(({ name, origin }) => origin === "user" && plan.columns.includes(name));
  if (file.rows > 0 && usersOwn.some(({ name }) => lacks(name))) return undefined;
  const occupied = (await monthsPresent(connection, target, [file.month])).size > 0;
  if (occupied && key.length > 0 && file.rows > 0) return undefined;
  try {
    return await connection.savepoint(async () => {
      await alter(plan);
      const deleted = occupied ? await deleteMonth(connection, table, file) : 0;
      await copyRows(connection, table, file, mappings[0], false);
      plan.confirm();
      return new Map([[file.month, { inserted: file.rows, updated: 0, deleted }]]);
    });
  } catch (error) {
    if (key.length > 0 && hasCode(error, "DUPLICATE_KEY")) return undefined;
    throw error;
  }
}

async function copyThroughStage(plan: ReplacePlan): Promise<Map<Month, Counts>> {
  const { connection, files, columns, types, key, mappings } = plan;
  const staged = types.filter(({ name }) => name !== MONTH_COLUMN && columns.includes(name));
  await connection.query(
    `set local work_mem = '64MB';
     create temporary table ${STAGE} (${definitions(staged)}, ${MONTH_COLUMN} date, ${LINE_COLUMN} bigint) on commit drop`,
  );
  for (const [index, file] of files.entries()) await copyRows(connection, STAGE, file, mappings[index], true);
  plan.confirm();
  if (key.length > 0) await refuseDuplicates(plan);
  await alter(plan);
  return key.length > 0 ? mergeByKey(plan) : replaceAll(plan);
}
