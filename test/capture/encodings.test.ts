import { describe, expect, test } from "vitest";
import { createPipeline } from "../support/pipeline.js";

/** EUC_JP has this character, ≒, twice. From UTF-8 it returns as the other code, a2e2. */
const SECOND_CODE = "convert_from('\\xadf0', 'EUC_JP')";

function inEncoding(encoding) {
  return createPipeline({ options: `encoding '${encoding}' template template0` });
}

describe.each(["test_decoding", "pgoutput"])("with %s", (plugin) => {
  test("a key that returns from UTF-8 as another code keeps its row, also through a lookup", async () => {
    const p = await inEncoding("EUC_JP");
    await p.sql(`
      create table kind (id int primary key, label text); insert into kind values (1, 'a');
      create table t (id text primary key, kind_id int, n int); insert into t values (${SECOND_CODE}, 1, 1), ('b', 2, 2)`);
    const query = "select t.id, n, label from t join kind on kind.id = kind_id";
    const follow = { t: "id", kind: { column: "id", keys: "select id from t where kind_id = any($1)" } };
    p.configure({ t: { table: "t" }, joined: { query, key: "id", follow } }, { source: { plugin } });
    await p.sync();
    expect(await p.step("t", "update t set n = 5 where n = 1")).toMatchObject({
      reason: expect.stringContaining("EUC_JP"),
      updated: 1,
      deleted: 0,
    });
    expect(await p.step("joined", "update kind set label = 'b'", query)).toMatchObject({ updated: 1, deleted: 0 });
    expect((await p.step("t", "insert into t values ('日本語', 2, 3)")).strategy).toBe("incremental");
  });

  test("a key that is not UTF-8 stops its table, which names the column and a key that can be pasted", async () => {
    const p = await inEncoding("SQL_ASCII");
    await p.sql("create table t (id text primary key, n int); insert into t values ('a', 1), ('頁', 2)");
    p.mirror("t", {}, { source: { plugin } });
    await p.sync();
    await p.sql("insert into t values (convert_from('\\x636166e9', 'SQL_ASCII'), 3)");
    const failure = await p.failure();
    expect(failure).toMatchObject({ exitCode: 3, message: expect.stringContaining("column id") });
    const [, where] = /where (.*?): /.exec(failure.message);
    expect((await p.step("t", `update t set id = 'café' where ${where}`)).inserted).toBe(1);
  });
});

test("a window does not take a row that left it for deleted, when its key cannot be looked up", async () => {
  const p = await inEncoding("EUC_JP");
  await p.sql(
    `create table t (id text primary key, day date); insert into t values (${SECOND_CODE}, '2020-01-01'), ('b', '2020-01-01')`,
  );
  p.mirror("t", { mode: "window", watermark: "day" });
  await p.sync();
  await p.sql("update t set day = '2019-01-01' where id <> 'b'");
  expect(await p.failure()).toMatchObject({ exitCode: 3, message: expect.stringContaining("≒") });
  expect(await p.rows("t")).toHaveLength(2);
});
