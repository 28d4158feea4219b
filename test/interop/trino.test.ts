// Tables that syncs wrote, as Trino reads them. TRINO_PREFIX is a conda environment with trino-server; .ci/run sets it.
import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { asLines } from "../support/pipeline.js";
import { startTrino } from "../support/trino.js";
import { plainPipeline, sourceLines } from "./engines.js";
import { EVERY_TYPE, FILTERED, selectAsText } from "./every-type.js";
import { answered, filtersOf, mismatches, syncedMatrix } from "./filter-matrix.js";
import { PARTITION_FILTERS, partitionedByEveryType } from "./partition-types.js";

/** Each branch of a union is a scan of its own, which skips files by its own filter. */
const FILTERS_AT_ONCE = 40;

let trino: Awaited<ReturnType<typeof startTrino>>;
beforeAll(async () => {
  trino = await startTrino(process.env.TRINO_PREFIX ?? expect.unreachable("set TRINO_PREFIX, as .ci/run does"));
  await trino.sql("create schema lake");
  await trino.sql("create schema iceberg.lake");
}, 400_000);
afterAll(() => trino?.stop());

/** Creates a table, syncs it and registers it. */
async function registered(name, statements, settings) {
  const p = await plainPipeline();
  await p.sql(statements);
  p.mirror(name, settings);
  await p.sync();
  await trino.sql(`call system.register_table('lake', '${name}', 'file://${p.lake}/${name}')`);
  return p;
}

async function synced(p, statements) {
  await p.sql(statements);
  await p.sync();
}

/** A warm cache can hide a wrong result. */
async function read(query) {
  await trino.sql("call system.flush_metadata_cache()");
  return asLines(await trino.sql(query));
}

async function expectSame(p, query, inPostgres = query) {
  expect(await read(query)).toEqual(await sourceLines(p, inPostgres));
}

const numbered = (name, rows) => `
  create table ${name} as select g as id, 'old' as v from generate_series(1, ${rows}) as g;
  alter table ${name} add primary key (id)`;

test("what register prints runs, whatever the name, and it warns of the tables that Trino cannot read", async () => {
  const p = await plainPipeline();
  await p.sql("create table t (id int primary key, at timestamptz); insert into t values (7, '2024-02-29 12:00Z')");
  const odd = `It's "a"; \`b\` -- é 5% #?`;
  p.configure({ [odd]: { table: "t" }, a$b: { table: "t" }, by_instant: { table: "t", partition_by: "at" } });
  await p.sync();
  const { stdout, stderr } = await p.run("register", "--for", "trino");
  // Trino's protocol takes one statement, with no semicolon.
  for (const statement of stdout.split(";\n").slice(0, -1)) await trino.sql(statement);
  expect(await trino.sql(`select id from "${odd.replaceAll('"', '""')}"`)).toEqual([[7]]);
  expect(stderr.match(/(?<=warning: table )[^:]+/g)).toEqual(["a$b", "by_instant"]);
  await expect(trino.sql('select * from "a$b"')).rejects.toThrow("does not exist");
  await expect(trino.sql("select * from by_instant")).rejects.toThrow("Unable to parse value");
});

test("every type is exact, plain or in a dictionary, and filters lose no row", async () => {
  const p = await registered("kinds", EVERY_TYPE, { timestamp_ntz: true });
  await synced(
    p,
    "update kinds set t = 'ação 300', s = null where id in (5, 19999); delete from kinds where id = 8000",
  );
  await expectSame(p, selectAsText("trino"), selectAsText("postgres"));
  await expectSame(p, FILTERED);
});

test("each comparison with each extreme value finds the rows that Postgres does", async () => {
  const p = await syncedMatrix("região");
  await trino.sql(`call system.register_table('lake', 'cells', 'file://${p.lake}/cells')`);
  // Trino reads a timestamp to the millisecond, so a finer constant has another answer.
  const filters = (await filtersOf(p)).filter(({ type, sign }) => type !== "timestamptz" || sign.startsWith("is"));
  for (const [column, sign, value] of [
    ["at", "<", "0001-01-02 00:00:00"],
    ["at", "=", "9999-12-31 23:59:59.999"],
    ["odd_at", ">", "9999-12-31 00:00:00"],
  ]) {
    filters.push(await answered(p, { column, type: "timestamptz", sign, value }));
  }
  expect(await wrongAnswers("cells", filters)).toEqual([]);
}, 900_000);

test("as Iceberg too, over deletion vectors, and DROP TABLE then deletes no data", async () => {
  const p = await syncedMatrix("file", { iceberg: true, deletion_vectors: true });
  const register = () =>
    trino.sql(`call iceberg.system.register_table('lake', 'cells', 'file://${p.lake}/cells/_iceberg')`);
  await register();
  expect(await wrongAnswers("iceberg.lake.cells", await filtersOf(p))).toEqual([]);

  await trino.sql("drop table iceberg.lake.cells");
  expect(existsSync(`${p.lake}/cells/_iceberg/metadata`)).toBe(false);
  expect((await p.sync()).cells).toMatchObject({ strategy: "incremental", fetched: 0 });
  await register();
  await expectSame(p, "select id, file, words from iceberg.lake.cells", "select id, file, words from cells");
}, 900_000);

test("as Iceberg, every type is exact, in files with field ids and without", async () => {
  const p = await plainPipeline();
  await p.sql(EVERY_TYPE);
  p.mirror("kinds", { timestamp_ntz: true, file_size: "100kB" });
  await p.sync();
  p.mirror("kinds", { timestamp_ntz: true, file_size: "100kB", iceberg: true });
  await synced(p, "update kinds set s = null where id = 19999");
  await trino.sql(`call iceberg.system.register_table('lake', 'kinds', 'file://${p.lake}/kinds/_iceberg')`);
  const query = selectAsText("trino").replace("from kinds", "from iceberg.lake.kinds");
  await expectSame(p, query, selectAsText("postgres"));
});

test("as Iceberg, a partition may be of any type", async () => {
  const p = await partitionedByEveryType();
  await trino.sql(`call iceberg.system.register_table('lake', 'parts', 'file://${p.lake}/parts/_iceberg')`);
  const filters = PARTITION_FILTERS.map(([where], n) => `select ${n}, id from parts where ${where}`).join(
    " union all ",
  );
  await expectSame(p, filters.replaceAll("from parts", "from iceberg.lake.parts"), filters);
});

async function wrongAnswers(table, filters) {
  const constant = ({ type, value }) => {
    if (type === "bytea") return `x'${value}'`;
    if (type.startsWith("timestamp")) return `timestamp '${value}${type === "timestamptz" ? " UTC" : ""}'`;
    return `cast('${value}' as ${type === "text" ? "varchar" : type})`;
  };
  const selects = filters.map((filter, n) => {
    const where = `"${filter.column}" ${filter.sign} ${filter.value === undefined ? "" : constant(filter)}`;
    return `select ${n}, id from ${table} where ${where}`;
  });
  const answers = filters.map(() => []);
  for (let first = 0; first < selects.length; first += FILTERS_AT_ONCE) {
    const rows = await trino.sql(selects.slice(first, first + FILTERS_AT_ONCE).join(" union all "));
    for (const [n, id] of rows) answers[n].push(id);
  }
  return mismatches(filters, answers);
}

test("with numeric set, numbers of no precision and money are summed as decimals", async () => {
  await registered(
    "priced",
    `create table priced (id int primary key, n numeric, cash money, list numeric[]);
     insert into priced values (1, 9.5, 1.25, '{0.5}'), (2, 100, -10, '{}'), (3, null, null, null)`,
    { numeric: "decimal(38,9)" },
  );
  expect(await read("select sum(n), sum(cash), sum(element_at(list, 1)) from priced")).toEqual(
    asLines([["109.500000000", "-8.750000000", "0.500000000"]]),
  );
});

test("partitions, checkpoints, compaction and changed columns", async () => {
  const p = await registered(
    "parts",
    `create table parts (id int primary key, name text, day date, n numeric(6, 2), gone text);
     insert into parts values (0, 'a b/é', '2020-01-01', -1.5, 'x'), (-1, null, null, null, null)`,
    { partition_by: ["name", "day", "n"] },
  );
  for (let id = 1; id <= 12; id++) {
    if (id === 3) await p.sql("alter table parts drop gone");
    if (id === 11) await p.sql("alter table parts add added int");
    await synced(p, `insert into parts (id, name, day, n) values (${id}, 'a b/é', '2020-01-01', -1.5)`);
  }
  await synced(p, "update parts set added = 7, name = '100%' where id = 0");
  await expectSame(p, "select id, name, cast(day as varchar), n, added from parts");
  await expectSame(p, "select id from parts where name = 'a b/é' and n < 0");
  expect(await read('select distinct operation from "parts$history"')).toContain('["OPTIMIZE"]');
});

test("deletion vectors hide their rows, and so does turning them off after a checkpoint", async () => {
  const p = await registered("marked", numbered("marked", 10_000), { deletion_vectors: true });
  for (let id = 1; id <= 10; id++) {
    await synced(p, `delete from marked where id = ${id}; update marked set v = '${id}' where id = 9000`);
  }
  expect((await p.table("marked")).snapshot.checkpoint.version).toBe(10);
  await expectSame(p, "select id, v from marked");
  p.mirror("marked");
  await p.sync();
  await expectSame(p, "select id, v from marked");
});

test("the change feed lists each change, and can be read across changes of columns", async () => {
  const p = await registered("fed", numbered("fed", 3), { change_feed: true });
  const changes = (since) =>
    read(`select _change_type, id, v from table(system.table_changes('lake', 'fed', ${since}))`);
  await synced(
    p,
    "update fed set v = 'new' where id = 1; delete from fed where id = 2; insert into fed values (4, 'more')",
  );
  expect(await changes(0)).toEqual(
    asLines([
      ["update_preimage", 1, "old"],
      ["update_postimage", 1, "new"],
      ["delete", 2, "old"],
      ["insert", 4, "more"],
    ]),
  );

  await synced(p, "update fed set v = 'newer' where id = 3; alter table fed add day date default '2020-01-01'");
  await synced(p, "delete from fed where id = 4; alter table fed drop day");
  // The rows of version 0, with every change since, are today's.
  const replayed = `
    select id, v from (
      select id, v, if(_change_type in ('insert', 'update_postimage'), 1, -1) as n from table(system.table_changes('lake', 'fed', 0))
      union all select id, 'old', 1 from unnest(sequence(1, 3)) as first (id))
    group by id, v having sum(n) <> 0`;
  await expectSame(p, replayed, "table fed");
});

test.each([
  [
    "history",
    "_valid_to",
    [
      [1, "old"],
      [2, "old"],
    ],
  ],
  ["deleted", "_deleted_at", [[2, "old"]]],
])("with keep: %s, %s tells current rows from past ones", async (keep, column, past) => {
  const name = `keep_${keep}`;
  const p = await registered(name, numbered(name, 100), { keep });
  await synced(p, `update ${name} set v = 'new' where id = 1; delete from ${name} where id = 2`);
  await expectSame(p, `select id, v from ${name} where ${column} is null`, `table ${name}`);
  expect(await read(`select id, v from ${name} where ${column} > timestamp '2020-01-01 UTC'`)).toEqual(asLines(past));
});

test("a value that was compressed in place", async () => {
  const statements = `create table large (id int primary key, v text);
    insert into large select 1, string_agg(md5((g % 50000)::text), '') from generate_series(1, 200000) as g`;
  const p = await registered("large", statements);
  await expectSame(p, "select lower(to_hex(md5(to_utf8(v)))) from large", "select md5(v) from large");
});
