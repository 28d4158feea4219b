/** Walks Iceberg metadata as a reader does, to compare it with the Delta log. pyiceberg and Trino do so in test/interop/. */
import { expect } from "vitest";
import { readDeletionVector } from "../../src/delta/deletion-vectors/deletion-vector.js";
import { DATA, DELETED, readManifest, readManifestList } from "../../src/delta/iceberg/manifests.js";
import { DELTA_VERSION, HINT, metadataPath, pathOf, uriOf } from "../../src/delta/iceberg/metadata.js";
import { openParquetFile } from "../../src/delta/log/parquet-file.js";
import { decodePath } from "../../src/delta/log/paths.js";
import { loadSnapshot } from "../../src/delta/log/snapshot.js";
import { openStorage } from "../../src/storage/open.js";

const open = (table) => (typeof table === "string" ? openStorage(table) : table);

/** The metadata file that the hint names; undefined without a hint. */
export async function hintedMetadata(table) {
  const folder = (await open(table)).at("_iceberg");
  const hint = await folder.read(HINT);
  return hint && JSON.parse(await folder.read(metadataPath(Number(hint))));
}

/** The entries of a snapshot's live files. */
export async function liveEntries(table, snapshot) {
  const folder = (await open(table)).at("_iceberg");
  const manifests = await readManifestList(folder, snapshot["manifest-list"]);
  const entries = await Promise.all(manifests.map((manifest) => readManifest(folder, manifest)));
  return entries.flat().filter(({ status }) => status !== DELETED);
}

/**
 * Each listed snapshot has the files and the deleted rows of the Delta version that it names, and those files are there.
 * The last is Delta's newest, unless it may be `behind`. Returns the metadata.
 */
export async function expectPublished(table, { behind = false, snapshots = Number.POSITIVE_INFINITY } = {}) {
  const storage = await open(table);
  const metadata = await hintedMetadata(storage);
  expect(metadata.location).toBe(`${uriOf(storage)}/_iceberg`);
  const versionOf = (snapshot) => Number(snapshot.summary[DELTA_VERSION]);
  if (!behind) expect(versionOf(metadata.snapshots.at(-1))).toBe((await loadSnapshot(storage)).version);
  for (const snapshot of metadata.snapshots.slice(-snapshots)) {
    const expected = {};
    for (const { path, deletionVector } of (await loadSnapshot(storage, versionOf(snapshot))).files) {
      expect(await storage.stat(decodePath(path)), path).toBeDefined();
      const deleted = deletionVector ? [...(await readDeletionVector(storage, deletionVector))] : [];
      expected[`${uriOf(storage)}/${decodePath(path)}`] = deleted;
    }
    const entries = await liveEntries(storage, snapshot);
    const data = entries.filter(({ data_file }) => data_file.content === DATA);
    const found = Object.fromEntries(data.map(({ data_file }) => [data_file.file_path, []]));
    for (const { data_file, sequence_number } of entries.filter((entry) => !data.includes(entry))) {
      const file = await openParquetFile(storage.at("_iceberg"), pathOf(data_file.file_path));
      const [paths, positions] = [await file.read(0, 0), await file.read(0, 1)];
      const target = data.find((entry) => entry.data_file.file_path === paths[0]);
      expect(sequence_number).toBeGreaterThanOrEqual(target.sequence_number);
      expect(data_file.partition).toEqual(target.data_file.partition);
      found[paths[0]].push(...positions.map(Number));
    }
    expect([data.length, found]).toEqual([Object.keys(expected).length, expected]);
  }
  return metadata;
}
