// Makes the table's rows of some months equal to the staged ones.
import { Pg2DeltaError } from "../../errors.js";
import type { Month } from "../../io/months.js";
import { firstDay } from "../../io/months.js";
import type { Connection } from "../../postgres/connection.js";
import { arrayLiteral, identifier } from "../../postgres/sql.js";
import type { MonthFile } from "../infer/month-file.js";
import { MONTH_COLUMN } from "../infer/names.js";
import { columnList } from "./alter.js";
import { LINE_COLUMN } from "./copy.js";

export const STAGE = "pg_temp.pg2delta_stage";
const CHANGES = "pg_temp.pg2delta_changes";

export interface Counts {
  inserted: number;
  updated: number;
  deleted: number;
}

export function isChange({ inserted, updated, deleted }: Counts): boolean {
  return inserted + updated + deleted > 0;
}

export interface StagedFiles {
  connection: Connection;
  table: string;
  files: MonthFile[];
  /** Those that files fill, the month among them. Any other column is the user's, and keeps its values. */
  columns: string[];
  key: string[];
}

/** Rows of a file have keys that other months hold. They have moved if those months' files changed too. */
export class KeysHeldElsewhere extends Pg2DeltaError {
  readonly months: Month[];

  constructor(message: string, months: Month[]) {
    super("DUPLICATE_KEY", message, {
      remedy: `If the files overlap on purpose, add ${MONTH_COLUMN} to key. If the row is moving, run again later.`,
    });
    this.months = months;
  }
}

function inMonths(files: MonthFile[]): string {
  const days = files.map(({ month }) => firstDay(month));
  return `${MONTH_COLUMN} = any(${arrayLiteral(days, "date")})`;
}

function monthText(column: string): string {
  return `to_char(${column}, 'YYYY-MM')`;
}

function placeOf(files: MonthFile[], month: Month, line: string, named = true): string {
  const file = files.find((candidate) => candidate.month === month) as MonthFile;
  return `${named ? `${file.label}: ` : ""}${file.sheet.unit} ${line}`;
}

function keyText(key: string[], alias: string): string {
  return `concat_ws(', ', ${key.map((name) => `${alias}.${identifier(name)}`)})`;
}

function sameKey(key: string[]): string {
  return key.map((name) => `t.${identifier(name)} = c.${identifier(name)}`).join(" and ");
}

/** Without a key nothing ties an old row to a new one, so all are replaced. */
export async function replaceAll({ connection, table, files, columns }: StagedFiles): Promise<Map<Month, Counts>> {
  const deleted = await deleteMonth(connection, table, files[0]);
  await connection.query(`insert into ${table} (${columnList(columns)}) select ${columnList(columns)} from ${STAGE}`);
  return new Map([[files[0].month, { inserted: files[0].rows, updated: 0, deleted }]]);
}

export async function deleteMonth(connection: Connection, table: string, file: MonthFile): Promise<number> {
  const { count } = await connection.one<{ count: string }>(
    `with gone as (delete from ${table} where ${inMonths([file])} returning 1) select count(*) from gone`,
  );
  return Number(count);
}

export async function refuseDuplicates({ connection, files, key }: StagedFiles): Promise<void> {
  const [repeated] = await connection.query(
    `select from ${STAGE} group by ${columnList(key)} having count(*) > 1 limit 1`,
  );
  if (!repeated) return;
  const found = await connection.one<Record<string, string>>(
    `select * from (
       select ${keyText(key, "s")} as key, ${monthText(MONTH_COLUMN)} as month, ${LINE_COLUMN} as line,
         lag(${monthText(MONTH_COLUMN)}) over same as first_month, lag(${LINE_COLUMN}) over same as first_line
       from ${STAGE} s
       window same as (partition by ${columnList(key)} order by ${MONTH_COLUMN}, ${LINE_COLUMN})) as ordered
     where first_line is not null order by month, line limit 1`,
  );
  const first = placeOf(files, found.first_month, found.first_line);
  const again = placeOf(files, found.month, found.line, found.month !== found.first_month);
  throw new Pg2DeltaError(
    "DUPLICATE_KEY",
    `${first} and ${again} have the same key (${key.join(", ")}) = (${found.key})`,
    {
      remedy: "Have the file corrected, or add to key the column that tells such rows apart.",
    },
  );
}

/** Touches only the rows that differ. */
export async function mergeByKey(merge: StagedFiles): Promise<Map<Month, Counts>> {
  const { connection, table, files, columns, key } = merge;
  const others = columns.filter((name) => !key.includes(name));
  const of = (alias: string, names: string[]): string[] => names.map((name) => `${alias}.${identifier(name)}`);
  // Comparing stored images works for every type, even one with no equality such as json.
  await connection.query(
    `analyze ${STAGE} (${columnList(key)});
     create temporary table ${CHANGES} on commit drop as
     select ${[columnList(key), ...of("s", others)]}, s.${LINE_COLUMN}, t.${MONTH_COLUMN} as _old_month
     from ${STAGE} s
     full join (select ${columnList(columns)} from ${table} where ${inMonths(files)}) t using (${columnList(key)})
     where not record_image_eq(row(${of("s", columns)}), row(${of("t", columns)}));
     analyze ${CHANGES} (${columnList([...key, LINE_COLUMN, "_old_month"])})`,
  );
  await refuseKeysHeldElsewhere(merge);

  const counts = new Map(files.map(({ month }) => [month, { inserted: 0, updated: 0, deleted: 0 }]));
  const apply = async (kind: keyof Counts, statement: string, month: string): Promise<void> => {
    const rows = await connection.query<{ month: Month; count: string }>(
      `with done as (${statement} returning ${month} as month)
       select ${monthText("month")} as month, count(*) from done group by done.month`,
    );
    for (const row of rows) (counts.get(row.month) as Counts)[kind] = Number(row.count);
  };
  const month = `t.${MONTH_COLUMN}`;
  const staged = `c.${LINE_COLUMN} is not null`;
  const withdrawn = `not ${staged} and t.${inMonths(files)}`;
  await apply("deleted", `delete from ${table} t using ${CHANGES} c where ${sameKey(key)} and ${withdrawn}`, month);
  if (others.length > 0) {
    // This also adopts a row that was in the table before load was, and so has no month.
    const assignments = others.map((name) => `${identifier(name)} = c.${identifier(name)}`);
    await apply(
      "updated",
      `update ${table} t set ${assignments} from ${CHANGES} c where ${sameKey(key)} and ${staged}`,
      month,
    );
  }
  await apply(
    "inserted",
    `insert into ${table} as t (${columnList(columns)}) overriding system value
     select ${columnList(columns)} from ${CHANGES} c
     where ${staged} and not exists (select from ${table} t where ${sameKey(key)})`,
    month,
  );
  return counts;
}

async function refuseKeysHeldElsewhere({ connection, table, files, key }: StagedFiles): Promise<void> {
  const held = await connection.query<Record<string, string>>(
    `select distinct on (t.${MONTH_COLUMN}) ${monthText(`t.${MONTH_COLUMN}`)} as holder,
       ${monthText(`c.${MONTH_COLUMN}`)} as month, c.${LINE_COLUMN} as line, ${keyText(key, "c")} as key
     from ${CHANGES} c join ${table} t on ${sameKey(key)}
     where c._old_month is null and t.${MONTH_COLUMN} is not null
     order by t.${MONTH_COLUMN}, c.${LINE_COLUMN}`,
  );
  if (held.length === 0) return;
  const [{ holder, month, line, key: values }] = held;
  throw new KeysHeldElsewhere(
    `${placeOf(files, month, line)}: the key (${key.join(", ")}) = (${values}) is also in the file of ${holder}`,
    held.map((row) => row.holder),
  );
}
