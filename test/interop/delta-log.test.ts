import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { commit } from "../../src/delta/log/commit.js";
import { commitPath } from "../../src/delta/log/files.js";
import { removeAction } from "../../src/delta/log/paths.js";
import { retentionProperties } from "../../src/delta/log/properties.js";
import { assertWritable, protocolFor } from "../../src/delta/log/protocol.js";
import { loadSnapshot } from "../../src/delta/log/snapshot.js";
import { DeltaTable } from "../../src/delta/table.js";
import { openStorage } from "../../src/storage/open.js";
import { HOUR } from "../../src/units.js";
import { createTable, dataFile, field, rowsOf, writeDeletionVector } from "../support/delta.js";
import { startMinio } from "../support/minio.js";
import { python } from "../support/python.js";

let minio: Awaited<ReturnType<typeof startMinio>>;
beforeAll(async () => {
  minio = await startMinio();
});
afterAll(() => minio?.stop());

const byId = (rows) => rows.map((row) => ({ ...row, id: Number(row.id) })).sort((a, b) => a.id - b.id);

/** Polars cannot open a table whose own path holds a space. */
function plainFolder() {
  const folder = mkdtempSync(join(tmpdir(), "pg2delta-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

describe.each([
  ["a disk", () => openStorage(plainFolder())],
  ["MinIO", () => openStorage(minio.location(), { endpoint: minio.endpoint })],
])("on %s", (_, open) => {
  test("delta-rs and Polars read a vacuumed table with odd partitions and a new column from its checkpoint", async () => {
    const table = await createTable({ storage: await open(), partitionColumns: ["v"] });
    const values = ["a b", "a/b", "a%20b", "1:2", "é", null, "../../out", "a+b=c#?&'\n", "😀%"];
    const adds = await Promise.all(values.map((v, id) => table.file([{ id }], { v })));
    const dead = await table.append([{ id: 99 }], { v: "a b" });
    const txn = { appId: "us", version: 2n ** 53n + 1n };
    await table.commit(...adds.map((add) => ({ add })), { remove: removeAction(dead, true) }, { txn });
    const fields = [...table.snapshot.schema.fields, field("later", "string")];
    await table.commit({
      metaData: { ...table.snapshot.metadata, schemaString: JSON.stringify({ type: "struct", fields }) },
    });
    await table.advanceTo(11);
    for (let version = 0; version < 10; version++) await table.storage.delete(commitPath(version));
    expect((await (await DeltaTable.open(table.storage)).vacuum({ retainMs: 0 })).files).toHaveLength(1);

    const read = await python(
      `
      import polars
      t = DeltaTable(args)
      result = {"version": t.version(), "txn": str(t.transaction_version("us")), "operation": t.history(1)[0]["operation"],
                "rows": [query(t, "select * from t"), t.to_pyarrow_table().to_pylist(), polars.read_delta(args).to_dicts()]}`,
      table.storage.location,
    );
    expect(read).toMatchObject({ version: 11, txn: String(txn.version), operation: "WRITE" });
    for (const rows of [...read.rows, await rowsOf(table.storage)]) {
      expect(byId(rows)).toEqual(values.map((v, id) => ({ id, v, later: null })));
    }
  });

  test("delta-rs and Polars read our deletion vectors, from a commit and from a checkpoint", async () => {
    const table = await createTable({
      storage: await open(),
      protocol: protocolFor(undefined, { deletionVectors: true }),
      configuration: { "delta.enableDeletionVectors": "true" },
    });
    const ids = [...Array(70_000).keys()];
    const add = await table.append(ids.map((id) => ({ id })));
    const isDeleted = (id) => (id < 2 ** 16 ? id % 3 === 0 : id % 100 === 0);
    const deletionVector = await writeDeletionVector(table.storage, Uint32Array.from(ids.filter(isDeleted)));
    await table.commit({ remove: removeAction(add, true) }, { add: { ...add, deletionVector } });
    await table.advanceTo(10);
    // Not through QueryBuilder: in delta-rs 1.5.0 it applies a large file's vector to batches that are out of order.
    const read = await python(
      `
      import polars
      result = []
      for version in (2, 10):
          [mask] = pa.table(DeltaTable(args, version=version).deletion_vectors().read_all())["selection_vector"].to_pylist()
          result.append([position for position, kept in enumerate(mask) if kept])
          result.append(sorted(polars.read_delta(args, version=version)["id"]))`,
      table.storage.location,
    );
    const live = ids.filter((id) => !isDeleted(id)).join();
    expect(read.map((found) => found.join() === live)).toEqual([true, true, true, true]);
  });

  test("we and delta-rs take turns at one table, each building on the other's checkpoint", async () => {
    const storage = await open();
    const rewrite = `
      for id in args["ids"]:
          write_deltalake(args["at"], pa.table({"id": [id], "v": ["theirs"]}), mode="append")
      t = DeltaTable(args["at"])
      t.optimize.compact()
      t.create_checkpoint()
      result = query(t, "select * from t")`;
    await python(rewrite, { at: storage.location, ids: [1, 2] });
    let snapshot = await loadSnapshot(storage);
    assertWritable(snapshot);
    for (let id = 3; id <= 13; id++) {
      ({ snapshot } = await commit(storage, snapshot, [{ add: await dataFile(storage, [{ id, v: "ours" }]) }], {
        operation: "WRITE",
      }));
    }
    expect(snapshot.checkpoint.version).toBe(12);
    const theirs = await python(rewrite, { at: storage.location, ids: [] });
    expect(theirs).toHaveLength(13);

    // The snapshot is now stale, but only by a compaction.
    const raced = await commit(storage, snapshot, [{ add: await dataFile(storage, [{ id: 14, v: "ours" }]) }], {
      operation: "WRITE",
    });
    expect([raced.snapshot.version, raced.snapshot.files.length]).toEqual([15, 2]);
    expect(byId(await rowsOf(storage))).toEqual([...byId(theirs), { id: 14, v: "ours" }]);
  });
});

test("a partition value too long for a folder's name is whole for delta-rs, and never another value for Polars", async () => {
  const table = await createTable({ storage: await openStorage(plainFolder()), partitionColumns: ["v"] });
  const values = ["short", "é".repeat(200)];
  for (const [id, v] of values.entries()) await table.append([{ id }], { v });
  const [deltaRs, polars] = await python(
    `
    import polars
    result = [[row["v"] for row in query(DeltaTable(args), "select v from t order by id")]]
    try:
        result.append(polars.read_delta(args).sort("id")["v"].to_list())
    except polars.exceptions.PolarsError:
        result.append("refused")`,
    table.storage.location,
  );
  expect(deltaRs).toEqual(values);
  expect([values, "refused"]).toContainEqual(polars);
});

test.each([
  [36 * HOUR, 35, 36],
  ["forever", 875_999, 876_000],
])("delta-rs understands a retention of %s", async (retain, tooShort, enough) => {
  const { storage } = await createTable({ configuration: retentionProperties(retain) });
  const outcomes = await python(
    `
    def attempt(hours):
        try:
            return DeltaTable(args["at"]).vacuum(retention_hours=hours)
        except Exception as error:
            return str(error)
    result = [attempt(hours) for hours in args["hours"]]`,
    { at: storage.location, hours: [tooShort, enough] },
  );
  expect(outcomes).toEqual([expect.stringContaining("Invalid retention period"), []]);
});
