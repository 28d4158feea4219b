/** A checkpoint repeats every tombstone, so their cost must not grow with their number. */
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { tableFromIPC } from "apache-arrow";
import { readParquet } from "parquet-wasm";
import { afterEach, expect, test, vi } from "vitest";
import { writeCheckpoint } from "../../src/delta/log/checkpoint-writer.js";
import { checkpointPath, commitPath, encodeCommit } from "../../src/delta/log/files.js";
import { checkpointInterval } from "../../src/delta/log/properties.js";
import { loadSnapshot } from "../../src/delta/log/snapshot.js";
import { DeltaTable } from "../../src/delta/table.js";
import { RecordWriter } from "../../src/parquet/foreign/records.js";
import { DAY, HOUR } from "../../src/units.js";
import { createTable, rowsOf } from "../support/delta.js";
import { tempFolder } from "../support/fixtures.js";

afterEach(() => {
  vi.restoreAllMocks();
});

const EVERY_COMMIT = { configuration: { "delta.checkpointInterval": "1" } };
const removals = (count, deletionTimestamp = Date.now()) =>
  Array.from({ length: count }, () => ({
    remove: { path: `${randomUUID()}.parquet`, dataChange: true, deletionTimestamp, partitionValues: { p: "1" } },
  }));
const pathsOf = (actions) => actions.map(({ remove }) => remove.path).sort();

/** The tombstones of a checkpoint, as an independent reader sees them. */
function tombstonesAt({ storage }, version) {
  const file = readParquet(readFileSync(join(storage.location, checkpointPath(version))));
  return [...tableFromIPC(file.intoIPCStream()).getChild("remove")].flatMap((remove) => remove?.path ?? []).sort();
}

test("a checkpoint copies the old tombstones, and encodes only the newest", async () => {
  const table = await createTable(EVERY_COMMIT);
  const all = removals(6000);
  await table.commit(...all);
  const write = vi.spyOn(RecordWriter.prototype, "write");
  for (let commit = 0; commit < 12; commit++) {
    const more = removals(100);
    all.push(...more);
    await table.commit(...more);
  }
  const encoded = write.mock.calls.reduce((sum, [rows]) => sum + rows.length, 0);
  expect(encoded).toBeLessThan(4 * 1200);
  expect(tombstonesAt(table, 13)).toEqual(pathsOf(all));
  expect((await loadSnapshot(table.storage)).checkpoint.tombstones).toBe(7200);
});

test("tombstones that have expired are dropped, and those of restored files too", async () => {
  const table = await createTable(EVERY_COMMIT);
  const [old, recent] = [removals(2000, Date.now() - 6 * DAY), removals(600)];
  await table.commit(...old);
  await table.commit(...recent);
  vi.spyOn(Date, "now").mockReturnValue(Date.now() + 2 * DAY);
  await table.commit();
  expect(tombstonesAt(table, 3)).toEqual(pathsOf(recent));

  const add = { path: recent[0].remove.path, partitionValues: {}, size: 1, modificationTime: 1, dataChange: true };
  await table.storage.put(commitPath(4), encodeCommit([{ commitInfo: { operation: "RESTORE" } }, { add }]));
  await writeCheckpoint(table.storage, await loadSnapshot(table.storage));
  expect(tombstonesAt(table, 4)).toEqual(pathsOf(recent.slice(1)));
});

test("of the tombstones that vectors leave, a checkpoint keeps the newest for each file on storage", async () => {
  const empty = await DeltaTable.create(tempFolder(), {
    columns: { id: "integer", n: "integer" },
    key: ["id"],
    partitionBy: ["n"],
    deletionVectors: true,
  });
  let { table } = await empty.merge({ upsert: Array.from({ length: 400 }, (_, id) => ({ id, n: id % 20 })) });
  const began = Date.now();
  const clock = vi.spyOn(Date, "now");
  while (table.version < 10) {
    clock.mockReturnValue(began + (table.version + 1) * HOUR);
    const ids = Array.from({ length: 20 }, (_, n) => ({ id: 20 * table.version + n }));
    ({ table } = await table.merge({ delete: ids }));
  }
  // The log has 180 removals, and the vectors of versions 2 to 9 are in a file each.
  expect(tombstonesAt(table, 10)).toHaveLength(8);

  expect((await table.vacuum({ retainMs: 4.5 * HOUR })).files).toHaveLength(3);
  for (let version = 5; version <= 10; version++)
    expect(await rowsOf(table.storage, { version })).toHaveLength(420 - 20 * version);
  await expect(rowsOf(table.storage, { version: 4 })).rejects.toThrow("deletion_vector");
});

test("many tombstones space the checkpoints out, unless the table sets an interval", () => {
  const intervals = [0, 30_000, 150_000, 700_000].map((count) => checkpointInterval({ configuration: {} }, count));
  expect(intervals).toEqual([10, 10, 50, 100]);
  expect(checkpointInterval(EVERY_COMMIT, 700_000)).toBe(1);
});
