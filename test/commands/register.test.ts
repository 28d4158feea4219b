import { expect, test } from "vitest";
import { ENGINES } from "../../src/commands/register/engines.js";
import { register } from "../../src/commands/register/register.js";
import { defineConfig } from "../../src/config/load.js";
import { loadedTable } from "../support/pipeline.js";

const name = "a'b\"c`d";

test.each([
  ["athena", "`s`.`a'b\"c``d` location 's3://b/x\\\\y\\'/' "],
  ["bigquery", "`s`.`a'b\"c\\`d` with", "uris = ['s3://b/x\\\\y\\'']"],
  ["databricks", "`s`.`a'b\"c``d` using delta location 's3://b/x\\\\y\\''"],
  ["snowflake", '"s"."a\'b""c`d" ', "base_location = 'a\\'b\"c`d/' "],
  ["trino", "delta.system.register_table('s', 'a''b\"c`d', 's3://b/x\\y''')"],
  ["duckdb", '"s"."a\'b""c`d" as select * from delta_scan(\'s3://b/x\\y\'\'\')'],
])("names and locations are quoted as %s reads them", (engine, ...parts) => {
  const sql = ENGINES[engine].statement({ name, into: ["s"], location: "s3://b/x\\y'" });
  for (const part of parts) expect(sql).toContain(part);
});

test("BigQuery gets its own form of an Azure location", () => {
  const location = "abfss://box@acme.dfs.core.windows.net/lake/t";
  const sql = ENGINES.bigquery.statement({ name: "t", into: ["s"], location });
  expect(sql).toContain("['azure://acme.blob.core.windows.net/box/lake/t']");
});

test("each engine is warned of what locks it out, by the lake and by the settings, with no database", async () => {
  const p = await loadedTable({ deletion_vectors: true, timestamp_ntz: true });
  const tables = {
    // Its protocol still has the vectors, and it has no timestamp.
    t: { table: "t", timestamp_ntz: true },
    later: { table: "t", timestamp_ntz: true, change_feed: true, iceberg: true },
  };
  const config = defineConfig({ lake: p.lake, tables });
  const warned = {};
  for (const engine of Object.keys(ENGINES)) {
    const report = await register(config, { engine });
    const subjects = ({ warnings }) => warnings.map(({ message }) => /disk|yet|iceberg|\w+_\w+/.exec(message)[0]);
    warned[engine] = [report, ...report.tables].map(subjects).join(" | ");
  }
  expect(warned).toEqual({
    athena: "disk | deletion_vectors | yet,timestamp_ntz",
    bigquery: "disk |  | yet,timestamp_ntz",
    databricks: "disk |  | yet",
    snowflake: "disk |  | yet,change_feed,iceberg",
    trino: " |  | yet",
    duckdb: " |  | yet",
  });

  const { code, stdout, stderr } = await p.run("register", "--for", "databricks", "--into", "main.sales", "--json");
  expect(code).toBe(0);
  expect(stderr).toMatch("warning: Databricks cannot read a lake on a disk");
  expect(JSON.parse(stdout).tables).toMatchObject([{ name: "t", sql: expect.stringContaining("`main`.`sales`.`t`") }]);
  await expect(register(config, { engine: "trino", into: "a..b" })).rejects.toMatchObject({ code: "USAGE" });
});

test.each([
  [{ lake: "lake" }, "needs an s3:// lake"],
  [{ tables: { T: { table: "t", iceberg: true }, t_Iceberg: { table: "u" } } }, "share the Glue entry t_iceberg"],
  [{ catalog: { glue: { database: "lake", endpoint: "glue" } } }, "must be an http or https URL"],
])("catalog.glue refuses %j", (settings, message) => {
  const input = { lake: "s3://b/lake", catalog: { glue: { database: "lake" } }, ...settings };
  expect(() => defineConfig(input)).toThrow(message);
});
