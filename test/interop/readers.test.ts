// Tables that syncs wrote, as other engines read them. docs/reading.md shows these same calls.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { verify } from "../../src/commands/verify/verify.js";
import { DeltaTable } from "../../src/delta/table.js";
import { startMinio } from "../support/minio.js";
import { asLines, createPipeline, loadedTable } from "../support/pipeline.js";
import { python } from "../support/python.js";
import { plainPipeline, sourceLines } from "./engines.js";

let minio: Awaited<ReturnType<typeof startMinio>>;
beforeAll(async () => {
  minio = await startMinio();
});
afterAll(() => minio?.stop());

test.each(["disk", "MinIO"])("after checkpoints, compaction, vacuum and a schema change on %s", async (where) => {
  const p = await plainPipeline();
  const lake = where === "disk" ? p.lake : minio.location();
  await p.sql(
    "create table t (id int primary key, part text, v text); insert into t values (0, 'a b', 'first'), (-1, null, '')",
  );
  p.mirror("t", { partition_by: "part" }, { lake });
  await p.sync();
  for (let id = 1; id <= 14; id++) {
    if (id === 3) await p.sql("alter table t add n int default 7, drop v");
    await p.sql(`insert into t (id, part) values (${id}, 'a b'); update t set part = 'é/${id % 2}' where id = 0`);
    await p.sync();
  }
  const table = await DeltaTable.open(`${lake}/t`);
  expect(table.snapshot.checkpoint.version).toBe(10);
  expect((await table.history()).map(({ operation }) => operation)).toContain("OPTIMIZE");
  const first = await python(`result = query(DeltaTable(args["table"], version=0), "select v from t order by id")`, {
    table: `${lake}/t`,
  });
  expect(first).toEqual([{ v: "" }, { v: "first" }]);
  expect((await table.vacuum({ retainMs: 0 })).files.length).toBeGreaterThan(14);

  const readers = await python(
    `
    import duckdb, polars
    table, columns = DeltaTable(args["table"]), ["id", "part", "n"]
    acts = table.to_pyarrow_dataset()
    result = {
        "delta-rs": [list(row.values()) for row in query(table, "select id, part, n from t")],
        "polars": polars.scan_delta(args["table"]).select(columns).collect().rows(),
        "pandas": json.loads(table.to_pandas(columns=columns).to_json(orient="values")),
        "duckdb": duckdb.sql("select id, part, n from acts").fetchall(),
    }`,
    { table: `${lake}/t` },
  );
  const expected = await sourceLines(p, "select id, part, n from t");
  for (const [reader, rows] of Object.entries(readers)) expect(asLines(rows), reader).toEqual(expected);
  expect((await verify(p.config)).ok).toBe(true);
});

test("an accent in a partition column's name is read on MinIO", async () => {
  const p = await plainPipeline();
  const lake = minio.location();
  await p.sql("create table t (id int primary key, região text); insert into t values (1, 'são paulo')");
  p.mirror("t", { partition_by: "região" }, { lake });
  await p.sync();
  const readers = await python(
    `
    import polars
    table = DeltaTable(args["table"])
    result = [query(table, "select * from t")[0]["região"], table.to_pandas()["região"][0],
              polars.scan_delta(args["table"], use_pyarrow=True).collect()["região"][0]]`,
    { table: `${lake}/t` },
  );
  expect(readers).toEqual(["são paulo", "são paulo", "são paulo"]);
});

test("every type is exact in delta-rs, and its statistics hide no row", async () => {
  const p = await plainPipeline();
  await p.sql(`
    create table x (id int primary key, b bool, s int2, l int8, f float4, d9 numeric(9, 2), d18 numeric(18, 4), d38 numeric(38, 6),
                    t text, y bytea, day date, at timestamptz, wall timestamp, a int[], words text[]);
    insert into x values
        (1, true, -32768, 9223372036854775807, 0.5, -9999999.99, 0.0001, -99999999999999999999999999999999.999999, repeat('é', 90),
         '\\x00ff', '0001-01-01', '9999-12-31 23:59:59.999999Z', '1969-12-31 23:59:59.000001', '{1,null}', '{"",null}');
    insert into x (id, a) values (2, '{}')`);
  p.mirror("x", { timestamp_ntz: true });
  await p.sync();
  const filters = [
    "l > 9223372036854775806",
    "d9 < -9999999",
    "t > repeat('é', 89)",
    "wall < '1969-12-31T23:59:59.000002'",
    "s = -32768",
  ];
  const { rows, found } = await python(
    `
    table = DeltaTable(args["table"])
    result = {"rows": query(table, "select * except (_checksum, _ingested_at) from t order by id"),
              "found": [query(table, "select id from t where " + where) for where in args["filters"]]}
    result["rows"][0]["l"] = str(result["rows"][0]["l"])`,
    { table: join(p.lake, "x"), filters },
  );
  expect(rows[0]).toEqual({
    ...{ id: 1, b: true, s: -32768, l: "9223372036854775807", f: 0.5, d9: "-9999999.99", d18: "0.0001" },
    ...{ d38: "-99999999999999999999999999999999.999999", t: "é".repeat(90), y: "b'\\x00\\xff'", day: "0001-01-01" },
    ...{ at: "9999-12-31 23:59:59.999999+00:00", wall: "1969-12-31 23:59:59.000001", a: [1, null], words: ["", null] },
  });
  expect(rows[1]).toMatchObject({ b: null, d38: null, a: [], words: null });
  expect(found).toEqual(filters.map(() => [{ id: 1 }]));
});

test("vectors and the change feed, together, are read by delta-rs and Polars", async () => {
  const p = await plainPipeline();
  await p.sql(
    "create table b (id int primary key, v text); insert into b select g, 'old' from generate_series(1, 20000) as g",
  );
  p.mirror("b", { deletion_vectors: true, change_feed: true });
  await p.sync();
  await p.sql(
    "update b set v = 'new' where id % 5000 = 0; delete from b where id % 5000 = 1; insert into b values (0, 'added')",
  );
  await p.sync();
  const { feed, ...readers } = await python(
    `
    import collections, polars
    table = DeltaTable(args["table"])
    changes = pa.table(table.load_cdf(starting_version=1).read_all()).to_pylist()
    result = {
        "delta-rs": [list(row.values()) for row in query(table, "select id, v from t")],
        "polars": polars.scan_delta(args["table"]).select("id", "v").collect().rows(),
        "feed": collections.Counter(row["_change_type"] + " " + row["v"] for row in changes),
    }`,
    { table: join(p.lake, "b") },
  );
  for (const rows of Object.values(readers)) expect(asLines(rows)).toEqual(await sourceLines(p, "table b"));
  expect(feed).toEqual({ "insert added": 1, "delete old": 4, "update_preimage old": 4, "update_postimage new": 4 });
});

test("a table that delta-rs wrote is refused, then adopted with its history", async () => {
  const p = await createPipeline();
  await p.sql(
    "create table t (id bigint primary key, v text, year bigint); insert into t values (1, 'a', 2020), (2, 'b', 2021)",
  );
  p.mirror("t", { partition_by: "year" });
  await python(
    `write_deltalake(args["table"], pa.table({"id": [1, 9], "v": ["old", "gone"], "year": [2020, 2020], "nested": [{"a": 1}, None]}), partition_by=["year"])`,
    { table: join(p.lake, "t") },
  );
  expect(await p.failure()).toMatchObject({ code: "NOT_OURS", exitCode: 2 });
  expect((await p.sync({ adopt: true })).t).toMatchObject({
    strategy: "reconcile",
    inserted: 1,
    updated: 1,
    deleted: 1,
    version: 1,
  });
  expect((await p.step("t", "delete from t where id = 1")).strategy).toBe("incremental");
  const old = await python(`result = query(DeltaTable(args["table"], version=0), "select v from t order by id")`, {
    table: join(p.lake, "t"),
  });
  expect(old).toEqual([{ v: "old" }, { v: "gone" }]);
});

test("syncs stay incremental after delta-rs reorders, checkpoints and vacuums the table", async () => {
  const p = await loadedTable();
  await p.step("t", "insert into t values (4, '0')");
  await python(
    `
    table = DeltaTable(args["table"])
    table.optimize.z_order(["v"])
    table.create_checkpoint()
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)`,
    { table: join(p.lake, "t") },
  );
  const report = await p.step(
    "t",
    "update t set v = 'after' where id = 1; update t set v = v where id = 2; delete from t where id = 4",
  );
  expect(report).toMatchObject({ strategy: "incremental", updated: 1, unchanged: 1, deleted: 1 });
});

const samples = process.env.PG2DELTA_SAMPLES;

test.skipIf(!samples)("Chinook is mirrored, changed and read back equal (needs PG2DELTA_SAMPLES)", async () => {
  const p = await createPipeline();
  const dump = readFileSync(join(samples, "chinook/Chinook_PostgreSql.sql"), "utf8");
  await p.sql(dump.slice(dump.indexOf("CREATE TABLE")));
  const names = (await p.sql("select tablename from pg_tables where schemaname = 'public'")).map(
    (row) => row.tablename,
  );
  expect(names).toHaveLength(11);
  p.configure(Object.fromEntries(names.map((name) => [name, { table: name }])));
  await p.sync();
  await p.sql(`
    update track set unit_price = unit_price + 0.01 where genre_id = 2; delete from playlist_track where playlist_id = 5;
    delete from invoice_line where invoice_id < 9; update invoice set invoice_date = invoice_date + '1 day' where total > 15;
    insert into artist values (999, 'Ação'); update album set artist_id = 999 where album_id = 1; insert into genre values (99, null);
    update customer set fax = null; update employee set title = upper(title); update media_type set name = name || '!';
    update playlist set name = '' where playlist_id = 1`);
  for (const report of Object.values(await p.sync()))
    expect(report).toMatchObject({ strategy: "incremental", version: 1 });
  const lake = await python(
    `
    text = lambda value: value.replace(tzinfo=None) if hasattr(value, "tzinfo") else value
    read = lambda name: query(DeltaTable(args["lake"] + "/" + name), "select * from t")
    result = {name: [[text(value) for value in list(row.values())[:-2]] for row in read(name)] for name in args["names"]}`,
    { lake: p.lake, names },
  );
  for (const name of names) {
    const { rows } = await p.client.query({
      text: `table ${name}`,
      rowMode: "array",
      types: { getTypeParser: () => String },
    });
    expect(asLines(lake[name]), name).toEqual(asLines(rows));
  }
});

test("a value that was compressed in place", async () => {
  const p = await plainPipeline();
  await p.sql("create table t (id int primary key, v text)");
  await p.sql("insert into t select 1, string_agg(md5((g % 50000)::text), '') from generate_series(1, 200000) as g");
  p.mirror("t");
  await p.sync();
  const digests = await python(
    `
    import duckdb, hashlib, polars
    table = DeltaTable(args["table"])
    [file] = table.file_uris()
    values = [query(table, "select v from t")[0]["v"], table.to_pyarrow_table()["v"][0].as_py(),
              polars.read_parquet(file)["v"][0], duckdb.read_parquet(file).select("v").fetchone()[0]]
    result = [hashlib.md5(value.encode()).hexdigest() for value in values]`,
    { table: `${p.lake}/t` },
  );
  expect(digests).toEqual(Array(4).fill((await p.sql("select md5(v) from t"))[0].md5));
});
