import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commitPath } from "../../src/delta/log/files.js";
import { dataPath, removeAction, vectorLogPath } from "../../src/delta/log/paths.js";
import { retentionProperties } from "../../src/delta/log/properties.js";
import { cutHistory } from "../../src/delta/maintenance/erase.js";
import { vacuum } from "../../src/delta/maintenance/vacuum.js";
import { DeltaTable } from "../../src/delta/table.js";
import { LocalStorage } from "../../src/storage/local.js";
import { DAY } from "../../src/units.js";
import { age, createTable, field, intercepted, rowsOf, writeDeletionVector } from "../support/delta.js";
import { tempFolder } from "../support/fixtures.js";

const removed = (add, days) => ({ remove: { ...removeAction(add, true), deletionTimestamp: Date.now() - days * DAY } });
const vacuumed = async ({ storage, snapshot }, days) =>
  (await vacuum(storage, snapshot, { retainMs: days * DAY })).files;

test.each([4, 10])("at version %i, a file goes when its removal, not its writing, is old enough", async (version) => {
  const fields = [field("id", "long"), field("_p", "string")];
  const table = await createTable({ fields, partitionColumns: ["_p"] });
  const adds = [];
  for (const id of [1, 2, 3]) adds.push(await table.append([{ id }], { _p: "a/b é%20" }));
  await table.commit(removed(adds[0], 5), removed(adds[1], 1));
  await table.advanceTo(version);
  age(table.storage.location, 20);
  const [old, recent] = adds.map((add) => dataPath(table.storage, add.path));

  const preview = await vacuum(table.storage, table.snapshot, { retainMs: 2 * DAY, dryRun: true });
  expect(preview).toEqual({ files: [old], bytes: adds[0].size });
  expect(await vacuumed(table, 2)).toEqual([old]);
  expect(await vacuumed(table, 0)).toEqual([recent]);
  expect(await rowsOf(table.storage)).toEqual([{ id: 3n, _p: "a/b é%20" }]);
});

test.each([
  ["drops the dots that end a folder's name", (path) => path.replace(/\.+\//g, "/")],
  ["alters a folder's name in a way that we do not know", (path) => path.replaceAll(" ", "+")],
])("on a store that %s, vacuum and erase delete only what is not live", async (_, alter) => {
  const disk = new LocalStorage(tempFolder());
  const storage = intercepted(disk, (method, [path, ...rest], proceed) =>
    ["read", "stat", "put", "delete"].includes(method) ? disk[method](alter(path), ...rest) : proceed(),
  );
  const table = await createTable({ storage, partitionColumns: ["v"] });
  const adds = [];
  for (const id of [1, 2, 3]) {
    const add = await table.file([{ id }], { v: "Acme Inc." });
    expect(dataPath(storage, add.path)).toMatch(/^v=Acme%20Inc%2E\//);
    await storage.put(`v=Acme Inc./${id}.parquet`, await storage.read(dataPath(storage, add.path)));
    await storage.delete(dataPath(storage, add.path));
    adds.push({ ...add, path: `v=Acme%20Inc./${id}.parquet` });
  }
  await table.commit(...adds.map((add) => ({ add })));
  await table.commit(removed(adds[1], 5), removed(adds[2], 1));
  age(disk.location, 20);

  expect(await vacuumed(table, 2)).toEqual([alter("v=Acme Inc./2.parquet")]);
  await cutHistory(storage, table.snapshot, {});
  expect(await storage.stat("v=Acme Inc./3.parquet")).toBeUndefined();
  expect(await rowsOf(storage)).toEqual([{ id: 1n, v: "Acme Inc." }]);
});

test("of the files that the log does not know, only old data files of this table go", async () => {
  const table = await createTable();
  const outside = new LocalStorage(tempFolder());
  const strays = ["_change_data/old.parquet", "deletion_vector_0.bin", "p=1/old.parquet"];
  const others = ["notes.txt", "_own/a.parquet", "p=1/.b.parquet", "x/nested/a.parquet", `x/nested/${commitPath(0)}`];
  for (const path of [...strays, ...others]) await table.storage.put(path, Buffer.from("x"));
  await outside.put("a.parquet", Buffer.from("x"));
  symlinkSync(outside.location, join(table.storage.location, "link"));
  await table.commit(removed({ path: `${outside.location}/a.parquet` }, 9), removed({ path: "link/a.parquet" }, 9));
  for (const folder of [table.storage.location, outside.location]) age(folder, 2);
  await table.file([{ id: 1 }]);
  expect(await vacuumed(table, 3)).toEqual([]);
  expect(await vacuumed(table, 0)).toEqual(strays);
  expect(await outside.stat("a.parquet")).toBeDefined();
});

test("a file that lives on under a new vector stays, and its old vector goes", async () => {
  const table = await createTable();
  const add = await table.file([{ id: 1 }, { id: 2 }, { id: 3 }]);
  const deleting = async (...rows) => ({
    ...add,
    deletionVector: await writeDeletionVector(table.storage, Uint32Array.from(rows)),
  });
  const [before, after] = [await deleting(0), await deleting(0, 1)];
  await table.commit({ add: before });
  await table.commit(removed(before, 1), { add: after });
  age(table.storage.location, 9);
  expect(await vacuumed(table, 2)).toEqual([]);
  expect(await vacuumed(table, 0)).toEqual([vectorLogPath(before.deletionVector)]);
  expect(await rowsOf(table.storage)).toEqual([{ id: 3n, v: null }]);
});

test("a file stays if it was restored after the snapshot, or is live by a path through a link", async () => {
  const table = await createTable();
  const [restored, linked] = [await table.append([{ id: 1 }]), await table.file([{ id: 2 }])];
  await table.commit(removed(restored, 9), { add: { ...linked, path: `file:///mounted/elsewhere/${linked.path}` } });
  const stale = { ...table };
  await table.commit({ add: restored });
  age(table.storage.location, 9);
  expect(await vacuumed(stale, 0)).toEqual([]);
});

test("a removal that checkpoints have forgotten is found in the commits, or else presumed recent", async () => {
  const table = await createTable({ configuration: retentionProperties("forever") });
  const [old, recent] = [await table.append([{ id: 1 }]), await table.append([{ id: 2 }])];
  await table.commit(removed(old, 100));
  age(table.storage.location, 100);
  await table.commit(removed(recent, 20));
  await table.advanceTo(10);
  expect((await (await DeltaTable.open(table.storage)).vacuum()).files).toEqual([]);
  expect(await vacuumed(table, 30)).toEqual([old.path]);
  for (let version = 0; version < 10; version++) await table.storage.delete(commitPath(version));
  expect(await vacuumed(table, 30)).toEqual([]);
  expect(await vacuumed(table, 7)).toEqual([recent.path]);
});

test("a table with an unknown writer feature is not vacuumed", async () => {
  const protocol = { minReaderVersion: 1, minWriterVersion: 7, writerFeatures: ["icebergCompatV2"] };
  await expect(vacuumed(await createTable({ protocol }), 7)).rejects.toThrow("it uses icebergCompatV2");
});
