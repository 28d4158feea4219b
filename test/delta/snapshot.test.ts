import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { readTombstones } from "../../src/delta/log/checkpoint-reader.js";
import { writeCheckpoint } from "../../src/delta/log/checkpoint-writer.js";
import { cleanLog } from "../../src/delta/log/cleanup.js";
import { checkpointPath, commitPath, encodeCommit, LAST_CHECKPOINT, listLog } from "../../src/delta/log/files.js";
import { removeAction } from "../../src/delta/log/paths.js";
import { retentionProperties } from "../../src/delta/log/properties.js";
import { loadSnapshot, Snapshot } from "../../src/delta/log/snapshot.js";
import { DeltaTable } from "../../src/delta/table.js";
import { LocalStorage } from "../../src/storage/local.js";
import { DAY } from "../../src/units.js";
import { age, collect, createTable, intercepted, rowsOf } from "../support/delta.js";
import { tempFolder } from "../support/fixtures.js";

/** A table whose version n holds the ids 1 to n. */
async function tableAt(version, definition?) {
  const table = await createTable(definition);
  for (let id = 1; id <= version; id++) await table.append([{ id }]);
  return table;
}

test("an empty folder is no table", async () => {
  expect(await loadSnapshot(new LocalStorage(tempFolder()))).toBeUndefined();
});

test("every version reads the same before, at and after a checkpoint", async () => {
  const { storage } = await tableAt(23);
  for (const version of [0, 9, 10, 11, 20, 23]) expect(await rowsOf(storage, { version })).toHaveLength(version);
  await expect(loadSnapshot(storage, 24)).rejects.toMatchObject({ remedy: "Choose a version from 0 to 23." });
});

test("a checkpoint alone holds the whole state, and takes further commits", async () => {
  const table = await createTable({ partitionColumns: ["v"], configuration: { a: "b" } });
  const deletionVector = {
    storageType: "u",
    pathOrInlineDv: "x".repeat(20),
    offset: 1,
    sizeInBytes: 9,
    cardinality: 1,
  };
  const add = { ...(await table.file([{ id: 1 }], { v: null })), tags: { t: "1" }, deletionVector, dataChange: false };
  const remove = removeAction({ ...add, deletionVector: { ...deletionVector, pathOrInlineDv: "y".repeat(20) } }, false);
  await table.commit({ add }, { remove }, { domainMetadata: { domain: "d", configuration: "{}", removed: false } });
  await table.advanceTo(10);
  for (let version = 0; version <= 10; version++) await table.storage.delete(commitPath(version));
  const loaded = await loadSnapshot(table.storage);
  expect(loaded).toEqual(table.snapshot);
  expect([
    loaded.files,
    loaded.domains.size,
    (await collect(readTombstones(table.storage, loaded.checkpoint))).flat(),
  ]).toEqual([[add], 1, [remove]]);
  await table.commit();
  expect((await loadSnapshot(table.storage)).version).toBe(11);
});

test.each([
  ["the hint is missing", LAST_CHECKPOINT, undefined],
  ["the hint is half written", LAST_CHECKPOINT, '{"vers'],
  ["the hint is stale", LAST_CHECKPOINT, '{"version":10}'],
  ["the hint is ahead", LAST_CHECKPOINT, '{"version":90}'],
  ["the checkpoint is missing", checkpointPath(20), undefined],
  ["the checkpoint is damaged", checkpointPath(20), "PAR1"],
  ["a later checkpoint lacks a part", checkpointPath(21).replace(".parquet", ".0000000001.0000000002.parquet"), "PAR1"],
])("the latest version is found when %s", async (_, path, content) => {
  const { storage } = await tableAt(22);
  await (content ? storage.put(path, Buffer.from(content)) : storage.delete(path));
  expect(await rowsOf(storage)).toHaveLength(22);
});

test.each([undefined, "", '{"add":{"pa'])(
  "a commit replaced by %j is an error, not an older table",
  async (content) => {
    const { storage } = await tableAt(14);
    for (const path of [commitPath(12), commitPath(13)]) {
      await (content === undefined ? storage.delete(path) : storage.put(path, Buffer.from(content)));
    }
    await expect(loadSnapshot(storage)).rejects.toMatchObject({
      code: "DAMAGED_FILE",
      message: expect.stringMatching(/0001[23]\.json is (missing|damaged)/),
    });
  },
);

test("clean-up keeps the newest expired checkpoint, its commit and all after them", async () => {
  const table = await tableAt(25);
  age(table.storage.location, 32);
  await table.advanceTo(30);
  const [first, second] = await collect(listLog(table.storage));
  expect([first.path, second.path]).toEqual([checkpointPath(20), commitPath(20)]);
  expect(await rowsOf(table.storage, { version: 20 })).toHaveLength(20);
  await expect(loadSnapshot(table.storage, 19)).rejects.toMatchObject({ remedy: "Choose a version from 20 to 30." });
  const history = await (await DeltaTable.open(table.storage)).history();
  expect(history.map((entry) => entry.version)).toEqual([30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20]);
});

test("a long log is cleaned in slices, oldest first, and is then not listed again that day", async () => {
  const table = await createTable();
  const log = Array.from({ length: 1000 }, () => [{ commitInfo: {} }]);
  for (const [index, actions] of log.entries())
    writeFileSync(join(table.storage.location, commitPath(index + 1)), encodeCommit(actions));
  const snapshot = new Snapshot(1000, log, table.snapshot);
  await writeCheckpoint(table.storage, snapshot);
  age(table.storage.location, 32);

  // Each deletion takes 10 ms.
  const calls = { list: 0, delete: 0 };
  const clock = vi.spyOn(performance, "now").mockImplementation(() => 10 * calls.delete);
  onTestFinished(() => clock.mockRestore());
  const storage = intercepted(table.storage, (method, _, go) => {
    calls[method]++;
    return go();
  });
  await cleanLog(storage, snapshot);
  expect((await collect(listLog(table.storage)))[0].path).toBe(commitPath(101));
  for (let checkpoint = 0; checkpoint < 20; checkpoint++) await cleanLog(storage, snapshot);
  expect(calls).toMatchObject({ list: 10, delete: 1000 });
  expect((await loadSnapshot(table.storage)).version).toBe(1000);
});

test.each([
  ["kept forever", retentionProperties("forever")],
  ["kept for longer", retentionProperties(90 * DAY)],
  ["kept for a time that cannot be read", { "delta.logRetentionDuration": "a while" }],
])("a log that is %s is not cleaned", async (_, configuration) => {
  const table = await tableAt(11, { configuration });
  age(table.storage.location, 60);
  await table.advanceTo(20);
  expect(await (await DeltaTable.open(table.storage)).history()).toHaveLength(21);
});

test("opening after 10,000 commits takes the same storage calls as after 10, and reads no tombstones", async () => {
  const costAfter = async (commits) => {
    const table = await createTable();
    const template = await table.file([{ id: 1 }]);
    const adds = Array.from({ length: commits + 1 }, () => ({ ...template, path: `${randomUUID()}.parquet` }));
    const log = adds.slice(1).map((add, index) => [{ add }, { remove: removeAction(adds[index], true) }]);
    for (const [index, actions] of log.entries()) {
      writeFileSync(join(table.storage.location, commitPath(index + 1)), encodeCommit(actions));
    }
    await writeCheckpoint(table.storage, new Snapshot(commits, log, table.snapshot));

    const cost = { calls: [], bytes: 0, checkpointBytes: (await table.storage.stat(checkpointPath(commits))).size };
    const counting = intercepted(table.storage, async (method, _, go) => {
      cost.calls.push(method);
      const result = await go();
      cost.bytes += result?.length ?? 0;
      return result;
    });
    const snapshot = await loadSnapshot(counting);
    expect([snapshot.version, snapshot.files.length]).toEqual([commits, 1]);
    return cost;
  };
  const [few, many] = [await costAfter(10), await costAfter(10_000)];
  expect(many.calls).not.toContain("list");
  expect(many.calls.length).toBeLessThanOrEqual(few.calls.length + 1);
  expect(many.bytes).toBeLessThan(many.checkpointBytes / 2);
});
