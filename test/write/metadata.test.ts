import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { consistentCut } from "../../src/commands/cut.js";
import { writeCheckpoint } from "../../src/delta/log/checkpoint-writer.js";
import { commitPath } from "../../src/delta/log/files.js";
import { Transaction } from "../../src/delta/transaction.js";
import { createPipeline, loadedTable, onStorage } from "../support/pipeline.js";

async function commentsOf(p, name) {
  const { schema, snapshot } = await p.table(name);
  const columns = schema.fields
    .filter(({ metadata }) => metadata.comment)
    .map(({ name, metadata }) => [name, metadata.comment]);
  return { table: snapshot.metadata.description, ...Object.fromEntries(columns) };
}

test("comments reach the schema and follow changes, with no row read, and another engine's are kept", async () => {
  const p = await loadedTable();
  await p.sql(`comment on table t is 'People'; comment on column t.v is 'A "náme"'`);
  expect((await p.sync()).t).toMatchObject({ strategy: "incremental", fetched: 0, version: 1 });
  expect(await commentsOf(p, "t")).toEqual({ table: "People", v: 'A "náme"' });
  expect((await p.sync()).t.version).toBe(1);

  const { storage, snapshot, schema } = await p.table("t");
  schema.fields[0].metadata.comment = "Theirs";
  const foreign = new Transaction(storage, snapshot);
  foreign.add({ metaData: { ...snapshot.metadata, schemaString: JSON.stringify(schema) } });
  await foreign.commit({ operation: "CHANGE COLUMN" });
  await p.step("t", `comment on table t is null; alter table t rename v to "w w"`);
  expect(await commentsOf(p, "t")).toEqual({ id: "Theirs", w_w: 'A "náme"' });
  await p.step("t", `comment on column t."w w" is null`);
  expect(await commentsOf(p, "t")).toEqual({ id: "Theirs" });
});

test("a query's column has the comment of the source column that it shows unchanged", async () => {
  const p = await createPipeline();
  await p.sql("create table t (id int primary key, v text); comment on table t is 'T'; comment on column t.v is 'V'");
  p.configure({ q: { query: "select id, v as name, upper(v) as v from t", key: "id" } });
  await p.sync();
  expect(await commentsOf(p, "q")).toEqual({ name: "V" });
});

test("excluded columns have no bounds in new commits or checkpoints, and merges still find their rows", async () => {
  const p = await createPipeline();
  await p.sql(`create table t (email text primary key, n bigint);
    insert into t values ('zzsecret1', 9007199254740993), ('zzsecret2', 1), ('zzsecret3', 2)`);
  p.mirror("t", { deletion_vectors: true });
  await p.sync();
  p.mirror("t", { deletion_vectors: true }, { defaults: { statistics: { exclude: ["email", "phone"] } } });
  await p.sync();
  const { storage, snapshot } = await p.table("t");
  await writeCheckpoint(storage, snapshot);
  expect((await p.table("t")).files[0].stats).not.toContain("zzsecret");
  expect((await p.table("t")).files[0].stats).toContain('"n":9007199254740993');
  for (const statement of ["insert into t values ('zzsecret4', 4)", "update t set n = 5 where n in (1, 4)"]) {
    const { version } = await p.step("t", statement);
    expect(readFileSync(join(p.lake, "t", commitPath(version)), "utf8")).not.toContain("zzsecret");
  }

  p.mirror("t", { statistics: { exclude: "emial" } });
  expect(await p.failure()).toMatchObject({ code: "CONFIG_INVALID", message: expect.stringContaining("emial") });
  p.mirror("t", { statistics: { exclude: "n" }, partition_by: "n" });
  expect((await p.failure()).message).toMatch(/partition's value/);
  p.mirror("t");
  await p.step("t", "insert into t values ('visible', 6)");
  expect((await p.table("t")).files.map(({ stats }) => stats).join()).toContain("visible");
});

test("a cut gives versions of one snapshot, also in the middle of a run and after a failure", async () => {
  const p = await createPipeline();
  await p.sql(
    "create table a (id int primary key); create table b (id int); insert into a values (1); insert into b values (1)",
  );
  p.configure({ a: { table: "a" }, b: { table: "b", key: "id" } });
  await expect(consistentCut(p.config)).rejects.toMatchObject({ code: "NOT_FOUND" });
  await p.sync();
  await p.step("a", "insert into a values (2)");
  expect((await consistentCut(p.config)).versions).toEqual({ a: 1, b: 0 });

  await p.sql("insert into a values (3); insert into b values (3)");
  const seen = [];
  const storage = await onStorage(p, async (method, path, proceed) => {
    const result = await proceed();
    if (method.startsWith("put") && path.endsWith(".json"))
      seen.push(JSON.stringify((await consistentCut(p.config)).versions));
    return result;
  });
  await p.sync({ storage });
  expect([...new Set(seen)]).toEqual(['{"a":1,"b":0}', '{"a":2,"b":1}']);

  await p.sql("insert into a values (4); insert into b values (3)");
  await p.failure();
  expect(JSON.parse((await p.run("history", "--cut", "--json")).stdout).versions).toEqual({ a: 2, b: 1 });
  await p.failure();
  await expect(consistentCut(p.config)).rejects.toThrow("it lacked b");
  expect((await consistentCut(p.config, { tables: ["a"] })).versions).toEqual({ a: 3 });
});
