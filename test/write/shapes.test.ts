/** The counts that keep odd shapes cheap: very many columns, large values and very many tables. */
import { expect, test } from "vitest";
import { ParquetReader } from "../../src/parquet/native/reader.js";
import { createPipeline, onStorage } from "../support/pipeline.js";
import { startRelay } from "../support/relay.js";

async function rowGroupsOf(p, name) {
  const { storage, files } = await p.table(name);
  const readers = await Promise.all(files.map(({ path, size }) => ParquetReader.open(storage, path, size)));
  return readers.flatMap(({ footer }) => footer.rowGroups);
}

test("four times the columns make about as many row groups", async () => {
  const p = await createPipeline();
  for (const columns of [150, 600]) {
    const values = Array.from({ length: columns }, (_, n) => `g + ${n} as c${n}`);
    await p.sql(`create table t${columns} as select ${values} from generate_series(1, 3000) as g`);
    await p.sql(`alter table t${columns} add primary key (c0)`);
  }
  p.configure({ t150: { table: "t150" }, t600: { table: "t600" } });
  await p.sync();
  expect((await rowGroupsOf(p, "t600")).length).toBeLessThanOrEqual(1 + (await rowGroupsOf(p, "t150")).length);
  await p.step("t600", "update t600 set c599 = 0 where c0 % 700 = 0");
});

test.each([false, true])("large values stand in row groups of their own (vectors: %s)", async (vectors) => {
  const p = await createPipeline();
  const large = (seed) => `repeat(md5(${seed}), 140000)`;
  await p.sql(`create table t (id int primary key, a text, n int, b text);
    insert into t select g, case when g in (1, 3, 4) then ${large("g::text")} else 'a' end, g,
                         case when g = 3 then ${large("'b'")} end from generate_series(1, 6) as g`);
  p.mirror("t", { deletion_vectors: vectors });
  await p.sync();
  await p.expectEqual("t");
  expect((await rowGroupsOf(p, "t")).map(({ rows }) => rows).sort()).toEqual([1, 1, 1, 1, 2]);
  const changes = `update t set n = 0 where id = 3; update t set a = ${large("'new'")} where id = 5`;
  expect(await p.step("t", changes)).toMatchObject({ strategy: "incremental", updated: 2 });
  expect((await p.sync({ full: true })).t).toMatchObject({ unchanged: 6 });
});

test("a first load of many tables sends few statements for each, plans the catalog's once, and seldom saves the state", async () => {
  const TABLES = 100;
  const p = await createPipeline();
  await p.sql(`do $$ begin for n in 1..${TABLES} loop
    execute format('create table t%s (id int primary key); insert into t%1$s values (1)', n); end loop; end $$`);
  const relay = await startRelay(p.url);
  const counts = { statements: 0, fingerprints: 0, saves: 0 };
  relay.inspect = (direction, bytes) => {
    if (direction !== "request") return;
    counts.statements++;
    if (bytes.includes("schema-trace")) counts.fingerprints++;
  };
  const storage = await onStorage(p, (method, path, proceed) => {
    if (method === "put" && /(state|progress)\.json$/.test(path)) counts.saves++;
    return proceed();
  });
  p.configure({}, { schemas: { public: {} }, source: { url: relay.url } });
  await p.sync({ storage });
  expect(counts.statements).toBeLessThanOrEqual(25 * TABLES);
  expect(counts.fingerprints).toBeLessThanOrEqual(p.config.source.connections);
  expect(counts.saves).toBeLessThanOrEqual(0.3 * TABLES);
  expect(new Set(Object.values(await p.sync()).map(({ strategy }) => strategy))).toEqual(new Set(["incremental"]));
});
