// A filter finds the rows that Postgres does, through each recipe of docs/reading.md. Trino's turn is in trino.test.ts.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pyiceberg, python } from "../support/python.js";
import { plainPipeline } from "./engines.js";
import { filtersOf, mismatches, syncedMatrix } from "./filter-matrix.js";

const READERS = `
import operator
import pyarrow.dataset as ds
table = DeltaTable(args["table"])
schema = pa.schema(table.schema().to_arrow())
SIGNS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

def scalar(f):
    kind = schema.field(f["column"]).type
    if f["type"] == "bytea": return pa.scalar(bytes.fromhex(f["value"]), kind)
    return pa.scalar(f["value"] + ("Z" if f["type"] == "timestamptz" else "")).cast(kind)

def expression(f, column, constant):
    if "value" in f: return SIGNS[f["sign"]](column, constant(scalar(f)))
    return column.is_null() if f["sign"] == "is null" else ~column.is_null()

def sql(f, name, unhex):
    condition = f'select id from {name} where "{f["column"]}" {f["sign"]} '
    if "value" not in f: return condition
    if f["type"] == "bytea": return condition + unhex % f["value"]
    if name == "t" and f["type"].startswith("timestamp"):
        zone = 'Some("UTC")' if f["type"] == "timestamptz" else "None"
        return condition + f"arrow_cast('{f['value']}', 'Timestamp(Microsecond, {zone})')"
    return condition + f"cast('{f['value']}{'+00' if f['type'] == 'timestamptz' else ''}' as {f['type']})"

if args["reader"] == "pandas":
    # to_pandas makes this anew for each call, which would take most of the time.
    dataset = table.to_pyarrow_dataset()
    table.to_pyarrow_dataset = lambda **options: dataset
    find = lambda f: table.to_pandas(columns=["id"], filters=expression(f, ds.field(f["column"]), lambda it: it))["id"].tolist()
elif args["reader"] == "DuckDB":
    import duckdb, pyarrow.fs as fs
    # Through delta-rs's own file system, which is Python, DuckDB and Arrow deadlock once in a few thousand queries.
    duckdb.register("cells", table.to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(args["table"], fs.LocalFileSystem())))
    find = lambda f: [id for id, in duckdb.sql(sql(f, "cells", "unhex('%s')")).fetchall()]
elif args["reader"] == "Polars":
    import polars
    constant = lambda it: polars.lit(polars.from_arrow(pa.array([it]))[0], polars.from_arrow(pa.array([it])).dtype)
    find = lambda f: polars.scan_delta(table).filter(expression(f, polars.col(f["column"]), constant)).select("id").collect()["id"].to_list()
else:
    builder = QueryBuilder().register("t", table)
    find = lambda f: pa.table(builder.execute(sql(f, "t", "X'%s'")).read_all())["id"].to_pylist()

def answer(f):
    try: return find(f)
    except BaseException as error: return repr(error)[:200]
result = [answer(f) for f in json.load(open(args["filters"]))]
`;

const PYICEBERG = `
from decimal import Decimal
from pyiceberg import expressions as e
SIGNS = {"=": e.EqualTo, "<>": e.NotEqualTo, "<": e.LessThan, "<=": e.LessThanOrEqual, ">": e.GreaterThan, ">=": e.GreaterThanOrEqual}
READ = {"boolean": lambda it: it == "true", "bytea": bytes.fromhex, "decimal": Decimal, "smallint": int, "integer": int, "bigint": int,
        "real": lambda it: pa.scalar(it).cast(pa.float32()).as_py(), "double precision": float,
        "timestamp": lambda it: it.replace(" ", "T"), "timestamptz": lambda it: it.replace(" ", "T") + "+00:00"}

def expression(f):
    if "value" not in f: return (e.IsNull if f["sign"] == "is null" else e.NotNull)(f["column"])
    return SIGNS[f["sign"]](f["column"], READ.get(f["type"].split("(")[0], str)(f["value"]))

def answer(f):
    try: return table.scan(expression(f), selected_fields=("id",)).to_arrow()["id"].to_pylist()
    except Exception as error: return repr(error)[:200]
result = [answer(f) for f in json.load(open(args["filters"]))]
`;

/** docs/reading.md lists them. Neither involves a bound. */
const KNOWN_FAULTS = /^pyiceberg: (odd_single \S+ -?Infinity|added <> 1):/;

test.each([
  ["plain files", "região", {}, ["pandas", "DuckDB", "Polars", "QueryBuilder"]],
  [
    "deletion vectors, in files that Iceberg shares",
    "file",
    { deletion_vectors: true, iceberg: true },
    ["Polars", "QueryBuilder", "pyiceberg"],
  ],
])(
  "each comparison with each extreme value, over %s",
  async (_, partition, settings, readers) => {
    const p = await syncedMatrix(partition, settings);
    const filters = await filtersOf(p);
    const args = { table: join(p.lake, "cells"), filters: join(p.folder, "filters.json") };
    writeFileSync(args.filters, JSON.stringify(filters));
    const wrong = await Promise.all(
      readers.map(async (reader) =>
        mismatches(
          filters,
          await (reader === "pyiceberg" ? pyiceberg(PYICEBERG, args) : python(READERS, { ...args, reader })),
        ).map((line) => `${reader}: ${line}`),
      ),
    );
    expect(wrong.flat().filter((line) => !KNOWN_FAULTS.test(line))).toEqual([]);
    // The matrix proves little unless readers do skip by the columns that have bounds.
    const { properties } = await p.table("cells");
    expect(properties["delta.dataSkippingStatsColumns"]).toBe(
      "id,small,whole,low,high,single,dual,d9,d18,d38,words,day,at,wall,`preço`,order,empty,_checksum,_ingested_at",
    );
  },
  400_000,
);

test("past 32 columns, a reader of current rows skips the history's files, and delta-rs can still write", async () => {
  const p = await plainPipeline();
  const columns = Array.from({ length: 40 }, (_, n) => `preço${n} int`);
  await p.sql(`create table t (id int primary key, ${columns}); insert into t values (1), (2)`);
  p.mirror("t", { keep: "history" });
  await p.sync();
  await p.sql("delete from t where id = 1");
  await p.sync();
  const result = await python(
    `
    import pyarrow.dataset as ds
    table = DeltaTable(args["table"])
    current = ds.field("_valid_to").is_null()
    result = [len(table.file_uris()), len(list(table.to_pyarrow_dataset().get_fragments(current)))]
    table.optimize.compact()
    result += [len(table.file_uris()), table.to_pandas(filters=current)["id"].tolist()]`,
    { table: join(p.lake, "t") },
  );
  expect(result).toEqual([2, 1, 1, [2]]);
});
