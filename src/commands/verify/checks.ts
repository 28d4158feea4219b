/** The checks that look at the lake alone. As in dbt, a null passes all but `not_null`. */
import { type Batch, BatchBuilder, combine, rowsOf, rowsWhere, sizeOf, take } from "../../columnar/batch.js";
import { ABSENT, CellIndex, hashCell } from "../../columnar/cell-index.js";
import { columnTypeText, type Field } from "../../columnar/types.js";
import { columnOf, describeKey, textAt } from "../../columnar/values.js";
import { parseValue } from "../../delta/schema/value.js";
import type { LakeColumns } from "./lake-columns.js";
import { note, type Tally, tally } from "./report.js";

/** Values are indexed this much at a time; more take several passes, each over a share of the hashes. */
const PASS_BYTES = 48 * 2 ** 20;

/** `table` has the checked column first, then the key's. */
export function notNull(table: LakeColumns): Promise<Tally> {
  return rowsFailing(table, ([column], row) => column.isNull(row));
}

/** `sourceType` is Postgres's name, which tells a `numeric` or a `char(n)` from other text. */
export function acceptedValues(
  table: LakeColumns,
  accepted: (string | number | boolean)[],
  sourceType?: string,
): Promise<Tally> {
  const { type } = table.fields[0];
  const plain = (text: string): string => {
    if (type.kind === "decimal" || sourceType === "numeric") return withoutScale(text);
    return sourceType === "bpchar" ? text.replace(/ +$/, "") : text;
  };
  // As the lake stores it: a float has 32 bits, and a timestamp six digits and no offset.
  const allowed = new Set(
    accepted.map((value) => plain(String(parseValue(columnTypeText(type), String(value)) ?? value))),
  );
  return rowsFailing(
    table,
    ([column], row) => !column.isNull(row) && !allowed.has(plain(textAt(type, column, row) as string)),
  );
}

export async function unique(table: LakeColumns, passBytes = PASS_BYTES): Promise<Tally> {
  const repeats = tally();
  for await (const { values } of passes(table, table.fields, passBytes)) {
    const { firsts } = new CellIndex(combine(values));
    for (const [row, first] of firsts.entries())
      if (first !== row) note(repeats, () => describeKey(table.fields, values, row));
  }
  return repeats;
}

/** The rows of `child` whose values are not in `parent`. */
export async function orphans(child: LakeColumns, parent: LakeColumns, passBytes = PASS_BYTES): Promise<Tally> {
  // Columns of different types, such as integer and long, are compared as text.
  const fields = child.fields.map(
    (field, place): Field =>
      columnTypeText(field.type) === columnTypeText(parent.fields[place].type)
        ? field
        : { ...field, type: { kind: "string" } },
  );
  const found = tally();
  for await (const { values, share } of passes(parent, fields, passBytes)) {
    const index = new CellIndex(combine(values));
    for await (const batch of share(child)) {
      const cells = combine(batch);
      for (let row = 0; row < cells.rows; row++)
        if (index.find(cells, row) === ABSENT) note(found, () => describeKey(fields, batch, row));
    }
  }
  return found;
}

async function rowsFailing(table: LakeColumns, fails: (batch: Batch, row: number) => boolean): Promise<Tally> {
  const failures = tally();
  for await (const batch of table.batches()) {
    for (let row = 0; row < rowsOf(batch); row++)
      if (fails(batch, row)) note(failures, () => describeKey(table.fields, batch, row));
  }
  return failures;
}

interface Pass {
  values: Batch;
  /** Another table's rows that belong to this pass. */
  share(table: LakeColumns): AsyncGenerator<Batch>;
}

async function* passes(table: LakeColumns, fields: Field[], passBytes: number): AsyncGenerator<Pass> {
  let size = 0;
  for await (const batch of table.batches()) size += sizeOf(batch);
  const count = Math.max(1, Math.ceil(size / passBytes));
  for (let pass = 0; pass < count; pass++) {
    async function* share(from: LakeColumns): AsyncGenerator<Batch> {
      for await (const original of from.batches()) {
        const batch = convert(original, from.fields, fields);
        const cells = combine(batch);
        const inPass = (row: number): boolean => (hashCell(cells, row) >>> 16) % count === pass;
        yield take(
          batch,
          rowsWhere(cells.rows, (row) => inPass(row) && batch.every((column) => !column.isNull(row))),
        );
      }
    }
    const values = new BatchBuilder(fields.length);
    for await (const batch of share(table)) values.append(batch);
    yield { values: values.batch(), share };
  }
}

function convert(batch: Batch, from: Field[], to: Field[]): Batch {
  return batch.map((column, place) => {
    if (columnTypeText(from[place].type) === columnTypeText(to[place].type)) return column;
    const { type } = from[place];
    const texts = Array.from({ length: column.rows }, (_, row) => textAt(type, column, row));
    return columnOf(to[place].type, type.kind === "decimal" ? texts.map((text) => text && withoutScale(text)) : texts);
  });
}

/** 1.50 is 1.5, and 2.00 is 2. */
function withoutScale(decimal: string): string {
  return decimal.replace(/(\.\d*?)0*$/, "$1").replace(/\.$/, "");
}
