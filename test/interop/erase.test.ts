// A table whose log `erase` has cut, as another engine reads it.
import { afterAll, beforeAll, expect, test } from "vitest";
import { erase } from "../../src/commands/erase/erase.js";
import { openStorage } from "../../src/storage/open.js";
import { startMinio } from "../support/minio.js";
import { createPipeline } from "../support/pipeline.js";
import { python } from "../support/python.js";

let minio: Awaited<ReturnType<typeof startMinio>>;
beforeAll(async () => {
  minio = await startMinio();
});
afterAll(() => minio?.stop());

test("delta-rs reads an erased table in a bucket, with its comments and its later changes", async () => {
  const p = await createPipeline();
  const lake = minio.location();
  await p.sql(`create table t (id int primary key, v text); comment on table t is 'People';
    insert into t values (1, 'a'), (2, 'b'), (9, 'zzsecret')`);
  p.mirror("t", { change_feed: true, statistics: { exclude: "id" } }, { lake });
  await p.sync();
  await p.sql("delete from t where id = 9");
  const { version } = await erase(p.config, { table: "t", key: "9" });
  const storage = await openStorage(lake);
  for await (const { path } of storage.list("", { recursive: true })) {
    expect((await storage.read(path)).toString("latin1"), path).not.toContain("zzsecret");
  }

  await p.sql("insert into t values (3, 'c')");
  await p.sync();
  const read = await python(
    `
    import pyarrow
    table = DeltaTable(args["table"])
    result = {
        "description": table.metadata().description,
        "rows": query(table, "select id from t where id > 1 order by id"),
        "feed": pyarrow.table(table.load_cdf(starting_version=args["version"]).read_all()).select(["id", "_change_type"]).to_pylist(),
    }`,
    { table: `${lake}/t`, version },
  );
  expect(read).toEqual({
    description: "People",
    rows: [{ id: 2 }, { id: 3 }],
    feed: [{ id: 3, _change_type: "insert" }],
  });
});
