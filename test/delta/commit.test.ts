import { rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { commit } from "../../src/delta/log/commit.js";
import { commitPath, encodeCommit, readCommit } from "../../src/delta/log/files.js";
import { removeAction } from "../../src/delta/log/paths.js";
import { protocolFor } from "../../src/delta/log/protocol.js";
import { loadSnapshot } from "../../src/delta/log/snapshot.js";
import { Pg2DeltaError } from "../../src/errors.js";
import { age, createTable, creation, intercepted, rowsOf } from "../support/delta.js";

const WRITE = { operation: "WRITE" };
const CONFLICT = { outcome: "conflict" };
const outage = new Pg2DeltaError("STORAGE_ERROR", "no answer");

test("a transaction's version keeps all 64 bits, in a commit and in a checkpoint", async () => {
  const table = await createTable();
  const txn = { appId: '{"version":7,', version: 2n ** 63n - 1n, lastUpdated: 5 };
  await table.commit({ txn });
  expect((await readCommit(table.storage, 1))[1]).toEqual({ txn });
  await table.advanceTo(10);
  const snapshot = await loadSnapshot(table.storage);
  expect(snapshot.checkpoint.version).toBe(10);
  expect(snapshot.transactions.get(txn.appId)).toEqual(txn);
});

test.each([
  ["fails", () => Promise.reject(outage)],
  ["says that the version is taken", () => false],
])("a commit that landed is recognised when its answer %s", async (_, answer) => {
  const table = await createTable();
  const storage = intercepted(table.storage, (method, _, go) => (method === "putIfAbsent" ? go().then(answer) : go()));
  const result = await commit(storage, table.snapshot, [{ add: await table.file([{ id: 1 }]) }], WRITE);
  expect(result.snapshot.version).toBe(1);
  expect((await readCommit(table.storage, 1))[0].commitInfo.txnId).toBe(result.txnId);
  expect(await readCommit(table.storage, 2)).toBeUndefined();
});

test("a commit that failed, or whose fate is unknown, is an error and never a conflict", async () => {
  const { storage, snapshot } = await createTable();
  const failing = intercepted(storage, (method, _, go) => (method === "putIfAbsent" ? Promise.reject(outage) : go()));
  await expect(commit(failing, snapshot, [], WRITE)).rejects.toBe(outage);
  const silent = intercepted(storage, (method, _, go) =>
    method === "stat" ? go() : go().then(() => Promise.reject(outage)),
  );
  await expect(commit(silent, snapshot, [], WRITE)).rejects.toBe(outage);
});

test("a race lost to a compaction of other files is retried on top of it", async () => {
  const table = await createTable();
  const [ours, theirs] = [await table.append([{ id: 1 }]), await table.append([{ id: 2 }])];
  const base = table.snapshot;
  const compacted = { ...(await table.file([{ id: 2 }])), dataChange: false };
  await table.commit({ remove: removeAction(theirs, false) }, { add: compacted });
  await table.commit();
  const { snapshot } = await commit(table.storage, base, [{ remove: removeAction(ours, true) }], WRITE);
  expect([snapshot.version, snapshot.files]).toEqual([5, [compacted]]);
  expect(await rowsOf(table.storage)).toEqual([{ id: 2n, v: null }]);
});

test("a race lost to another engine's vacuum is a conflict if that took a file which we keep", async () => {
  const table = await createTable();
  const add = await table.append([{ id: 1 }]);
  const { storage, snapshot: base } = table;
  await commit(storage, base, [], { operation: "VACUUM END" });
  expect((await commit(storage, base, [], WRITE)).snapshot.version).toBe(3);
  await storage.delete(add.path);
  expect(await commit(storage, base, [], WRITE)).toEqual(CONFLICT);
});

test.each([
  ["added rows", (add) => ({ add: { ...add, path: "other.parquet" } })],
  ["compacted a file that we remove", (add) => ({ remove: removeAction(add, false) })],
  [
    "compacted it under another spelling",
    (add) => ({ remove: { path: add.path.replace("-", "%2D"), dataChange: false } }),
  ],
  ["changed the protocol", () => creation()[0]],
  ["changed the metadata", () => creation()[1]],
  ["is a second copy of our application", () => ({ txn: { appId: "us", version: 1n } })],
])("a race is a conflict when the winner %s", async (_, winner) => {
  const table = await createTable();
  const add = await table.append([{ id: 1 }]);
  const base = table.snapshot;
  await table.commit();
  await table.commit(winner(add));
  const ours = [{ remove: removeAction(add, true) }, { txn: { appId: "us", version: 2n } }];
  expect(await commit(table.storage, base, ours, WRITE)).toEqual(CONFLICT);
  expect(await readCommit(table.storage, 4)).toBeUndefined();
});

test("writers that race and start again lose none of each other's rows", async () => {
  const table = await createTable();
  const write = async (id) => {
    const add = await table.file([{ id }]);
    while ((await commit(table.storage, await loadSnapshot(table.storage), [{ add }], WRITE)).outcome === "conflict");
  };
  await Promise.all([...Array(12).keys()].map(write));
  const ids = (await rowsOf(table.storage)).map((row) => Number(row.id));
  expect(ids.sort((a, b) => a - b)).toEqual([...Array(12).keys()]);
});

test("nothing is committed into a hole that clean-up left, nor into a deleted table", async () => {
  const table = await createTable();
  const stale = table.snapshot;
  await table.advanceTo(12);
  age(table.storage.location, 40);
  await table.advanceTo(20);
  expect(await commit(table.storage, stale, [], WRITE)).toEqual(CONFLICT);
  expect(await commit(table.storage, undefined, creation(), WRITE)).toEqual(CONFLICT);
  expect([await table.storage.stat(commitPath(0)), await table.storage.stat(commitPath(1))]).toEqual([
    undefined,
    undefined,
  ]);
  rmSync(table.storage.location, { recursive: true });
  expect(await commit(table.storage, table.snapshot, [], WRITE)).toEqual(CONFLICT);
});

test("a failed checkpoint is a warning, and the next commit makes up for it", async () => {
  const table = await createTable();
  await table.advanceTo(9);
  const warn = vi.fn();
  const storage = intercepted(table.storage, (method, _, go) => (method === "put" ? Promise.reject(outage) : go()));
  table.snapshot = (await commit(storage, table.snapshot, [], WRITE, { logger: { warn } })).snapshot;
  expect(warn.mock.calls).toEqual([["version 10 is committed, but writing its checkpoint failed: no answer"]]);
  await table.commit();
  expect((await loadSnapshot(table.storage)).checkpoint.version).toBe(11);
});

test("on a table with vectors, another engine's compaction is not taken on trust", async () => {
  const table = await createTable();
  await table.commit({ protocol: protocolFor(undefined, { deletionVectors: true }) });
  const remove = removeAction(await table.append([{ id: 1 }]), false);
  await table.storage.put(commitPath(3), encodeCommit([{ commitInfo: { engineInfo: "delta-rs" } }, { remove }]));
  expect(await commit(table.storage, table.snapshot, [], WRITE)).toEqual(CONFLICT);
});
