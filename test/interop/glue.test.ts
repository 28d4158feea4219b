// catalog.glue, against moto.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { drop } from "../../src/commands/drop.js";
import { plan } from "../../src/commands/plan/plan.js";
import { status } from "../../src/commands/status.js";
import { vacuumLake } from "../../src/commands/vacuum.js";
import { loadSnapshot } from "../../src/delta/log/snapshot.js";
import { openStorage } from "../../src/storage/open.js";
import { repointEntry } from "../../src/tables/glue/entries.js";
import { runCommand } from "../support/fixtures.js";
import { startGlueStub, startMoto } from "../support/moto.js";
import { createPipeline } from "../support/pipeline.js";

let moto: Awaited<ReturnType<typeof startMoto>>;
beforeAll(async () => {
  moto = await startMoto();
});
afterAll(() => moto?.stop());

/** A pipeline with `t (id, v)` in Postgres, a lake on S3, and a Glue database of its own behind a stub. */
async function cataloged() {
  const p = await createPipeline();
  await p.sql("create table t (id bigint primary key, v text); insert into t values (1, 'a'), (2, 'b'), (3, 'c')");
  const [DatabaseName, lake] = [p.name, `s3://lake/${p.name}`];
  await moto.glue.createDatabase({ DatabaseInput: { Name: DatabaseName } });
  const stub = await startGlueStub(moto.endpoint);
  const entries = async () => {
    const { TableList } = await moto.glue.getTables({ DatabaseName });
    return Object.fromEntries(TableList.map((entry) => [entry.Name, entry]));
  };
  const s3 = { endpoint: moto.endpoint, region: "us-east-1" };
  return Object.assign(p, {
    stub,
    entries,
    location: lake,
    use: (tables, { database = DatabaseName.toUpperCase(), ...rest } = {}) =>
      p.configure(tables, { lake, s3, catalog: { glue: { database, endpoint: stub.endpoint } }, ...rest }),
    /** The names of the calls since this was last asked. */
    calls: () => stub.calls.splice(0).map(({ action }) => action),
    columns: async (name) => (await entries())[name].StorageDescriptor.Columns.filter(({ Name }) => Name[0] !== "_"),
    create: (Name, Location) =>
      moto.glue.createTable({ DatabaseName, TableInput: { Name, StorageDescriptor: { Location } } }),
    remove: (Name) => moto.glue.deleteTable({ DatabaseName, Name }),
    /** The Delta version that the Iceberg entry shows. It fails if the entry names a file that is gone. */
    async shown() {
      const Key = (await entries()).t_iceberg.Parameters.metadata_location.replace("s3://lake/", "");
      const { snapshots } = JSON.parse(
        await (await moto.s3.getObject({ Bucket: "lake", Key })).Body.transformToString(),
      );
      return Number(Object.entries(snapshots.at(-1).summary).find(([key]) => /delta.version/i.test(key))[1]);
    },
    catalogChecks: async () => (await plan(p.config)).checks.filter(({ name }) => name === "catalog"),
  });
}

const writes = (calls) => calls.filter((action) => !action.startsWith("Get"));

test("the Delta entry follows columns and comments, and a failure is an alert until a later run makes it up", async () => {
  const p = await cataloged();
  await p.sql(`
    alter table t add "Small" smallint, add tags int[], add year int default 2024;
    comment on table t is 'People'; comment on column t.v is E'two\\nlines ${"é".repeat(300)}'`);
  p.use({ People: { table: "t", partition_by: "year" } });
  expect(await p.catalogChecks()).toMatchObject([{ status: "ok", message: expect.stringMatching("add 1 table") }]);
  expect(p.calls()).toEqual(["GetTables"]);
  await p.sync();
  expect(await p.entries()).toEqual({
    people: expect.objectContaining({ Description: "People", PartitionKeys: [{ Name: "year", Type: "int" }] }),
  });
  expect(await p.columns("people")).toEqual([
    { Name: "id", Type: "bigint" },
    { Name: "v", Type: "string", Comment: `two lines ${"é".repeat(244)}…` },
    { Name: "small", Type: "smallint" },
    { Name: "tags", Type: "array<int>" },
  ]);
  p.calls();
  await p.sql("delete from t where id = 1");
  await p.sync();
  expect(writes(p.calls())).toEqual([]);

  p.stub.refuse = async () => "AccessDeniedException";
  await p.sql("comment on column t.v is null");
  expect((await p.sync()).People.publish_error).toMatchObject({ remedy: expect.stringMatching("glue:GetTable") });
  expect((await status(p.config)).alerts).toMatchObject([{ kind: "unpublished_table", subject: "People" }]);

  // Someone changes the entry between our read and our write.
  p.stub.calls.length = 0;
  p.stub.refuse = async (action, { DatabaseName, TableInput }) => {
    if (action !== "UpdateTable" || TableInput.Parameters.team) return;
    const { Name, StorageDescriptor } = (await p.entries()).people;
    await moto.glue.updateTable({ DatabaseName, TableInput: { Name, StorageDescriptor, Parameters: { team: "hr" } } });
    return "ConcurrentModificationException";
  };
  expect((await p.sync()).People.publish_error).toBeUndefined();
  const updates = p.stub.calls.filter(({ action }) => action === "UpdateTable");
  expect(updates).toMatchObject([
    { VersionId: "1", SkipArchive: true },
    { VersionId: "2", SkipArchive: true },
  ]);
  expect((await p.entries()).people.Parameters).toMatchObject({ team: "hr", table_type: "delta" });
  expect((await p.columns("people"))[1]).toEqual({ Name: "v", Type: "string" });
  expect((await status(p.config)).alerts).toEqual([]);

  // Without the SDK, only a run that needs it notices.
  const hide = join(p.folder, "hide.cjs");
  writeFileSync(
    hide,
    `const Module = require("node:module"), load = Module._load;
     Module._load = (name, ...rest) => load(name.replace("client-glue", "absent"), ...rest);`,
  );
  const withoutSdk = () => runCommand("pg2delta", ["sync"], { cwd: p.folder, node: ["--require", hide] });
  p.calls();
  expect(await withoutSdk()).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/glue/i) });
  await p.sql("alter table t add n int");
  expect((await withoutSdk()).stderr).toMatch("npm install @aws-sdk/client-glue@");
  expect(p.calls()).toEqual([]);

  await drop(p.config);
  expect((await p.columns("people")).at(-1)).toEqual({ Name: "n", Type: "int" });
});

test("the Iceberg entry never names a file that is gone, and goes with the setting", async () => {
  const p = await cataloged();
  p.use({ t: { table: "t", iceberg: true } });
  await p.sync();
  await p.sql("delete from t where id = 1");
  expect((await p.sync()).t.version).toBe(await p.shown());
  p.calls();
  await p.sync();
  expect(p.calls()).toEqual([]);

  // A slower process must not take it back to an earlier file.
  const snapshot = await loadSnapshot(await openStorage(`${p.location}/t`, p.config.s3));
  const metadataLocation = `${p.location}/t/_iceberg/metadata/v1.metadata.json`;
  await repointEntry(p.config, "t", { snapshot, metadataLocation }, {});
  expect(p.calls()).toEqual(["GetTable"]);

  // An erasure must not leave the entry dangling, so it waits for Glue.
  p.stub.refuse = async () => "AccessDeniedException";
  expect(await p.run("erase", "t", "--key", "1", "--yes")).toMatchObject({ stderr: expect.stringMatching("Glue") });
  expect(await p.shown()).toBe(1);
  p.stub.refuse = async () => undefined;
  expect(await p.run("erase", "t", "--key", "1", "--yes")).toMatchObject({ code: 0 });
  expect(await p.shown()).toBeGreaterThan(1);

  // A vacuum that was given only the lake does not know of Glue, so the next sync mends the entry.
  await p.sql("delete from t where id = 2");
  const { version } = (await p.sync()).t;
  await vacuumLake({ ...p.config, catalog: {} }, { retain: "0s", force: true });
  await p.sync();
  expect(await p.shown()).toBe(version);

  p.use({ t: { table: "t" } });
  await p.sync();
  expect(Object.keys(await p.entries())).toEqual(["t"]);
});

test("an entry that points elsewhere is left alone, and so is that of a table which left", async () => {
  const p = await cataloged();
  await p.sql("create table u (id int primary key); create table u_iceberg (id int primary key)");
  await p.create("t", `${p.location}/t2`);
  await p.create("u", `${p.location.replace("s3:", "s3a:")}/u/`);
  const theirs = (await p.entries()).t;
  const tables = { t: { table: "t", iceberg: true }, u: { table: "u", iceberg: true } };
  p.use(tables, { schemas: { public: {} }, database: "absent" });
  expect(await p.catalogChecks()).toMatchObject([{ status: "warning", remedy: expect.stringMatching("Create that") }]);
  expect((await p.sync()).t.publish_error.remedy).toMatch("Create that database");

  p.use(tables, { schemas: { public: {} } });
  const problems = [`${p.name}.t points at ${p.location}/t2`, "u and u_iceberg would share"].map((text) =>
    expect.stringContaining(text),
  );
  expect((await p.catalogChecks()).slice(1).map(({ message }) => message)).toEqual(problems);
  expect(Object.values(await p.sync()).flatMap(({ publish_error }) => publish_error?.message ?? [])).toEqual(problems);
  expect(await p.entries()).toMatchObject({
    t: theirs,
    t_iceberg: { Parameters: { table_type: "ICEBERG" } },
    u: { Parameters: { table_type: "delta" } },
    u_iceberg: { StorageDescriptor: { Location: `${p.location}/u_iceberg` } },
  });

  await p.remove("t");
  await p.remove("u");
  p.use({ t: tables.t });
  expect((await p.sync()).t.publish_error).toBeUndefined();
  await drop(p.config);
  expect(Object.keys(await p.entries()).sort()).toEqual(["t", "t_iceberg", "u_iceberg"]);
});
