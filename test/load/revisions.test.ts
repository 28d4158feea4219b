import { expect, test } from "vitest";
import { connect, until } from "../support/fixtures.js";
import { ago, failure, NOW, setUp } from "./support.js";

const FIRST = "id;name\n1;one\n2;two\n3;three\n";

const CATALOG = `select array(
  select xmin::text from pg_class where oid = 'raw.data'::regclass
  union all select xmin::text from pg_attribute where attrelid = 'raw.data'::regclass) as versions`;

test("a revision touches only the rows that differ, and not the catalog", async () => {
  const { put, rows, sql } = await setUp({ key: "id" });
  expect(await put(FIRST)).toMatchObject({ outcome: "loaded", rows: 3, inserted: 3 });
  const [before] = await rows("id, xmin");
  const catalog = await sql(CATALOG);

  const report = await put("id;name\n4;four\n1;one\n2;\n");
  expect(report).toMatchObject({ outcome: "revised", inserted: 1, updated: 1, deleted: 1, alterations: [] });
  expect(await rows("id, name")).toEqual([
    ["1", "one"],
    ["2", null],
    ["4", "four"],
  ]);
  expect((await rows("id, xmin"))[0]).toEqual(before);
  expect(await sql(CATALOG)).toEqual(catalog);
  expect(await sql("select from pg_index where indrelid = 'raw.data'::regclass and indisprimary")).toHaveLength(1);
  expect(await put("name;id\nfour;4\none;1\n;2\n")).toMatchObject({ outcome: "unchanged", updated: 0 });
});

test("without a key a revision replaces its own month, repeated rows included", async () => {
  const { files, put, rows } = await setUp({ since: ago(1) });
  files.set(ago(1), "id\n9\n");
  await put("id\n1\n2\n");
  expect(await put("id\n2\n2\n")).toMatchObject({ inserted: 2, deleted: 2 });
  expect(await put("id;more\n2;x\n2;y\n")).toMatchObject({ inserted: 2, deleted: 2 });
  expect(await rows("id, more")).toEqual([
    ["2", "x"],
    ["2", "y"],
    ["9", null],
  ]);
});

test("a new column is added and a missing one is null", async () => {
  const { put, rows } = await setUp({ key: "id" });
  await put(FIRST);
  expect(await put("id;size\n1;10\n")).toMatchObject({ alterations: ["added size (bigint)"] });
  expect(await rows("id, name, size")).toEqual([["1", null, "10"]]);
});

test.each([
  ["a repeated key", 'id;name\n1;"a\nb"\n2;b\n1;c\n', "DUPLICATE_KEY", /\.csv: line 2 and line 5 .* \(id\) = \(1\)/],
  ["a key repeated in another spelling", "id;name\n1;a\n1.0;c\n", "DUPLICATE_KEY", /line 2 and line 3/],
  ["an empty key", "id;name\n1;a\n;b\n", "NULL_KEY", /\.csv: line 3, column id/],
  ["no key column", "code;name\n1;a\n", "BAD_INPUT", /key column id is not among the file's: code, name/],
  ["a word among numbers", "id;name;new\n1;a;x\ntwo;b;y\n", "INVALID_VALUE", /line 3, column id: "two"/],
  ["a cut row", "id;name\n1;a\n2", "BAD_INPUT", /line 3 has 1 field, but the header has 2/],
  ["an impossible date", "id;day\n\n1;2024-02-28\n2;2024-02-30\n", "INVALID_VALUE", /line 4, column day: .*02-30/],
  ["a NUL", "id;name\n1;a\0\n", "BAD_INPUT", /line 2, column name: .*NUL/],
  ["only a header", "id;name\n", "BAD_INPUT", /no rows/],
  ["no bytes", "", "BAD_INPUT", /no rows/],
  ["a web page", "<!DOCTYPE html>\n<p>Sorry</p>\n", "BAD_INPUT", /web page/],
])("a file with %s leaves the month, the table and the control row as they were", async (_, body, code, message) => {
  const { put, rows, sql } = await setUp({ key: "id" });
  await put(FIRST);
  const state = async () => [await rows(), await sql("table _pg2delta.loaded_files"), await sql(CATALOG)];
  const before = await state();
  await expect(put(body)).rejects.toMatchObject(failure(code, message));
  expect(await state()).toEqual(before);
});

test("a repeated key in the very first file creates nothing", async () => {
  const { put, sql } = await setUp({ key: "id" });
  await expect(put("id\n1\n1\n")).rejects.toMatchObject(failure("DUPLICATE_KEY", /line 2 and line 3/));
  expect(await sql("select to_regclass('raw.data') as found")).toEqual([{ found: null }]);
});

test("an empty file is accepted when forced, and then stays accepted", async () => {
  const { put, rows, run, requests } = await setUp({ key: "id" });
  expect(await put("", { force: true })).toMatchObject({ outcome: "loaded", rows: 0 });
  await put(FIRST);
  expect(await put("id;name\n", { force: true })).toMatchObject({ outcome: "revised", deleted: 3 });
  expect(await rows()).toEqual([]);
  await run();
  expect(requests).toEqual([`HEAD ${NOW}`]);
});

test("an error message served as the file replaces no month, unless forced", async () => {
  const { put, rows } = await setUp();
  await put(FIRST);
  const message = "Service unavailable\nTry again later\n";
  await expect(put(message)).rejects.toMatchObject(failure("BAD_INPUT", /none of the columns/, /--force/));
  expect(await rows()).toHaveLength(3);
  expect(await put(message, { force: true })).toMatchObject({ outcome: "revised", deleted: 3 });
});

test("a bad month does not hold back the others", async () => {
  const { files, put, rows } = await setUp({ since: ago(1) });
  files.set(ago(1), "id;name\n1\n2;b\n");
  const { report } = await put(FIRST).catch((error) => error);
  expect(report.sources[0].files.map(({ outcome }) => outcome)).toEqual(["failed", "loaded"]);
  expect(await rows()).toHaveLength(3);
});

test("rows move between months in one transaction, even from outside the window", async () => {
  const { files, run, rows } = await setUp({ key: "id", since: ago(5) });
  files.set(ago(5), "id\n1\n2\n").set(ago(1), "id\n3\n4\n").set(NOW, "id\n5\n6\n");
  await run();
  files.set(ago(5), "id\n1\n6\n").set(ago(1), "id\n3\n5\n").set(NOW, "id\n2\n4\n");
  const revised = (await run()).filter(({ outcome }) => outcome === "revised");
  expect(revised.map(({ month, updated }) => [month, updated])).toEqual([
    [ago(5), 1],
    [ago(1), 1],
    [NOW, 2],
  ]);
  expect((await rows("id, to_char(_month, 'YYYY-MM')")).map(([, month]) => month)).toEqual([5, 0, 1, 0, 1, 5].map(ago));
  expect(new Set((await rows("id, xmin")).filter(([id]) => id % 2 === 0).map(([, xid]) => xid)).size).toBe(1);
});

test("a key in two months' files is refused, unless the month is part of the key", async () => {
  const { files, put, rows, run, source } = await setUp({ key: "id", since: ago(1) });
  files.set(ago(1), "id\n1\n2\n");
  const message = new RegExp(`line 3: the key \\(id\\) = \\(2\\) is also in the file of ${ago(1)}`);
  await expect(put("id\n3\n2\n")).rejects.toMatchObject(failure("DUPLICATE_KEY", message, /_month/));
  expect(await rows("id")).toEqual([["1"], ["2"]]);
  source.key = ["id", "_month"];
  await run();
  expect(await put("id\n2\n4\n")).toMatchObject({ inserted: 1, deleted: 1 });
  expect(await rows("id")).toEqual([["1"], ["2"], ["2"], ["4"]]);
});

test("force does not empty a month that was only consulted", async () => {
  const { files, put, rows, run } = await setUp({ key: "id", since: ago(1) });
  files.set(ago(1), "id\n1\n2\n");
  await run();
  files.set(ago(1), "id\n");
  await expect(put("id\n2\n", { from: NOW, force: true })).rejects.toThrow("no rows");
  expect(await rows("id")).toEqual([["1"], ["2"]]);
});

test("readers see the old month until the commit, and an interruption keeps it", async () => {
  const { database, put, rows, sql } = await setUp({ key: "id" });
  await put(FIRST);
  const before = await rows();
  // The control row is the last thing that the transaction writes.
  const blocker = await connect(database.url);
  await blocker.sql("begin; select from _pg2delta.loaded_files for update");
  const stop = new AbortController();
  const loading = put("id;name\n1;changed\n", { signal: stop.signal });
  await until(
    async () =>
      (
        await sql(
          "select from pg_locks where not granted and pid in (select pid from pg_stat_activity where datname = current_database())",
        )
      ).length > 0,
  );
  expect(await rows()).toEqual(before);
  stop.abort();
  await expect(loading).rejects.toMatchObject({ code: "ABORTED" });
  await blocker.sql("rollback");
  expect(await rows()).toEqual(before);
});

test("two loads at once download and insert once", async () => {
  const { files, requests, rows, run } = await setUp();
  files.set(NOW, FIRST);
  const reports = await Promise.all([run(), run()]);
  expect(reports.map(([{ outcome }]) => outcome).sort()).toEqual(["loaded", "unchanged"]);
  expect(requests.filter((request) => request.startsWith("GET"))).toHaveLength(1);
  expect(await rows()).toHaveLength(3);
});

test("a load that waits too long for another says so", async () => {
  const { files, run } = await setUp({}, { source: { lock_timeout: "20ms" } });
  let second: unknown;
  const respond = async () => {
    second ??= await run().catch((error) => error);
  };
  files.set(NOW, { body: FIRST, respond });
  await run();
  expect(second).toMatchObject(failure("BUSY", /another load of raw.data/));
});

test("a lock time-out longer than Postgres counts is taken as its longest", async () => {
  const { files, rows, run } = await setUp({}, { source: { lock_timeout: "1 year" } });
  files.set(NOW, FIRST);
  await run();
  expect(await rows()).toHaveLength(3);
});

test.each(["truncate raw.data", "drop table raw.data"])("after %s, the months come back", async (statement) => {
  const { files, rows, run, sql } = await setUp({ since: ago(6), key: "id" });
  files.set(ago(6), FIRST);
  await run();
  await sql(statement);
  await run();
  expect(await rows()).toHaveLength(3);
});

test("a month read under other settings is read again", async () => {
  const { files, rows, run, source } = await setUp({ since: ago(6), date_order: "mdy" });
  files.set(ago(6), "day\n01/02/2020\n");
  await run();
  source.date_order = "dmy";
  await run();
  expect(await rows("day")).toEqual([["2020-02-01"]]);
});
