// Iceberg metadata as pyiceberg reads it. The filter matrix is in filters.test.ts, and Trino's turn in trino.test.ts.
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { vacuumLake } from "../../src/commands/vacuum.js";
import { openStorage } from "../../src/storage/open.js";
import { ACCOUNT, startAzurite } from "../support/azurite.js";
import { expectPublished } from "../support/iceberg.js";
import { startMinio } from "../support/minio.js";
import { asLines, createPipeline } from "../support/pipeline.js";
import { pyiceberg, python } from "../support/python.js";
import { plainPipeline, sourceLines } from "./engines.js";
import { PARTITION_FILTERS, partitionedByEveryType } from "./partition-types.js";

const ROWS = `
  rows = lambda scan: [list(row.values()) for row in scan.select(*args["columns"]).to_arrow().to_pylist()]
  result = [rows(table.scan(where)) for where in args["filters"]]`;

const NUMBERED = `
  create table t as select g as id, g % 2 as part, 'old' as v, array[g] as list from generate_series(1, 40) as g;
  alter table t add primary key (id)`;

test("a partition may be of any type", async () => {
  const p = await partitionedByEveryType();
  const filters = PARTITION_FILTERS.map((filter) => filter.at(-1));
  const found = await pyiceberg(ROWS, { table: join(p.lake, "parts"), columns: ["id"], filters });
  for (const [place, [where]] of PARTITION_FILTERS.entries())
    expect(asLines(found[place]), where).toEqual(await sourceLines(p, `select id from parts where ${where}`));
});

test("past rows follow changed columns, pandas reads the shared files, and delta-rs may compact them", async () => {
  const p = await plainPipeline();
  const table = join(p.lake, "t");
  p.mirror("t", { iceberg: true, keep: "history", partition_by: "part" });
  for (const statement of [
    NUMBERED,
    "update t set v = 'new' where id = 2; alter table t add n int",
    "alter table t rename v to w; alter table t alter n type bigint; delete from t where id = 4",
    "insert into t values (42, 0, 'last', '{}', 1)",
  ])
    await p.sql(statement).then(() => p.sync());
  const inPandas = await python(
    `
    import pyarrow.dataset as ds
    table = DeltaTable(args["table"])
    result = table.to_pandas(filters=(ds.field("part") == 0) & ds.field("_valid_to").is_null())[["id", "part"]].values.tolist()
    table.optimize.compact()`,
    { table },
  );
  expect(asLines(inPandas)).toEqual(await sourceLines(p, "select id, part from t where part = 0"));
  expect((await p.sync()).t).toMatchObject({ fetched: 0 });

  const filters = ["_valid_to is null", "_valid_to is not null"];
  const [current, past] = await pyiceberg(ROWS, { table, columns: ["id", "part", "w", "list", "n"], filters });
  expect(asLines(current)).toEqual(await sourceLines(p, "table t"));
  expect(asLines(past)).toEqual(asLines([2, 4].map((id) => [id, 0, "old", [id], null])));
});

/** Syncs, changes and vacuums a table with deletion vectors in a store. */
async function inStore(lake) {
  const p = await createPipeline();
  p.mirror("t", { iceberg: true, deletion_vectors: true, partition_by: "part" }, { lake });
  for (const statement of [NUMBERED, "delete from t where id = 1", "update t set v = 'new' where id = 3"])
    await p.sql(statement).then(() => p.sync());
  expect((await vacuumLake(p.config, { retain: "0s", force: true })).tables[0].error).toBeUndefined();
  return Object.assign(p, { metadata: await expectPublished(await openStorage(`${lake}/t`)) });
}

test("on S3", async () => {
  const minio = await startMinio();
  onTestFinished(() => minio.stop());
  const lake = minio.location();
  const p = await inStore(lake);
  const properties = {
    "s3.endpoint": minio.endpoint,
    "s3.region": minio.env.AWS_REGION,
    "s3.access-key-id": minio.env.AWS_ACCESS_KEY_ID,
    "s3.secret-access-key": minio.env.AWS_SECRET_ACCESS_KEY,
  };
  const [rows] = await pyiceberg(ROWS, { table: `${lake}/t`, properties, columns: ["id", "v"], filters: ["part = 1"] });
  expect(asLines(rows)).toEqual(await sourceLines(p, "select id, v from t where part = 1"));
});

test("on Azure, paths name the account", async () => {
  const azurite = await startAzurite();
  onTestFinished(() => azurite.stop());
  for (const name of Object.keys(process.env)) if (name.startsWith("AZURE_")) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(azurite.env)) vi.stubEnv(name, value);
  const lake = azurite.location();
  const { metadata } = await inStore(lake);
  expect(metadata.location).toBe(`abfss://lake@${ACCOUNT}.dfs.core.windows.net/${lake.split("/").at(-1)}/t/_iceberg`);
});
