import { greatestLong, RecordWriter } from "../../parquet/foreign/records.js";
import type { Storage } from "../../storage/storage.js";
import type { Action, Add, Remove } from "./actions.js";
import { type Section, sectionsOf, tombstonesIn } from "./checkpoint-reader.js";
import { CHECKPOINT_SCHEMA } from "./checkpoint-schema.js";
import { withoutExcluded } from "./excluded-statistics.js";
import { type Checkpoint, checkpointPath, LAST_CHECKPOINT, lastCheckpointVersion } from "./files.js";
import { fileKey } from "./paths.js";
import { tombstoneRetention } from "./properties.js";
import type { Snapshot } from "./snapshot.js";

const STATE_ROWS = 50_000;

/** Row groups of tombstones are joined until they reach this size. Those under the fewest always are. */
const MOST_TOMBSTONES = 25_000;
const FEWEST_TOMBSTONES = 500;

/** More than a row takes in the file, so that the buffer need not grow. */
const BYTES_PER_TOMBSTONE = 128;

/** Writes a classic checkpoint of a committed version, then points `_last_checkpoint` at it. */
export async function writeCheckpoint(storage: Storage, snapshot: Snapshot): Promise<Checkpoint> {
  const { version, protocol, metadata, files } = snapshot;
  const state: Action[] = [
    { protocol },
    { metaData: { ...metadata, format: { ...metadata.format, options: metadata.format.options ?? {} } } },
    ...Array.from(snapshot.transactions.values(), (txn) => ({ txn })),
    ...Array.from(snapshot.domains.values(), (domainMetadata) => ({ domainMetadata })),
    ...files.map(withoutExcluded(metadata)).map((add) => ({ add: { ...add, dataChange: false } })),
  ];
  const expectedBytes = 2 ** 16 + BYTES_PER_TOMBSTONE * (snapshot.checkpoint?.tombstones ?? 0);
  const writer = new RecordWriter(CHECKPOINT_SCHEMA, expectedBytes);
  // Tombstones get row groups of their own, which opening the table never reads.
  writer.write(state, STATE_ROWS);
  await writeTombstones(writer, storage, snapshot);
  const bytes = writer.finish();
  const path = checkpointPath(version);
  const [hinted] = await Promise.all([lastCheckpointVersion(storage), storage.put(path, bytes)]);
  // A slow writer must not move the hint backwards, unless it points at nothing.
  if (hinted === undefined || hinted <= version || !(await storage.stat(checkpointPath(hinted)))) {
    const hint = { version, size: writer.rows, sizeInBytes: bytes.length, numOfAddFiles: files.length };
    await storage.put(LAST_CHECKPOINT, Buffer.from(JSON.stringify(hint)));
  }
  return { version, paths: [path], tombstones: writer.rows - state.length };
}

/**
 * A busy table has hundreds of thousands of tombstones, and few are new. So the last checkpoint's row groups are copied
 * as bytes, and one is dropped when all of it has expired. Only its last groups are decoded, to join the new ones.
 */
async function writeTombstones(writer: RecordWriter, storage: Storage, snapshot: Snapshot): Promise<void> {
  const { checkpoint, files, removed, metadata, hasForeignAdds } = snapshot;
  const cutoff = Date.now() - tombstoneRetention(metadata);
  const live = new Set(files.map(fileKey));
  const pending: Action[] = [];
  const keep = (tombstones: Iterable<Remove>): void => {
    for (const remove of tombstones) {
      if ((remove.deletionTimestamp ?? 0) <= cutoff || live.has(fileKey(remove))) continue;
      pending.push({ remove: { ...remove, dataChange: false } });
      if (pending.length === MOST_TOMBSTONES) writer.write(pending.splice(0), MOST_TOMBSTONES);
    }
  };

  const added = withoutRedundant([...removed.values()], files);
  const sections: Section[] = [];
  for await (const section of checkpoint ? sectionsOf(storage, checkpoint) : []) sections.push(section);
  const joinFrom = firstToJoin(sections, added.length);
  for (const [index, section] of sections.entries()) {
    const { file, group = 0 } = section.tombstonesAt ?? {};
    // A file that another engine restored must lose its tombstone, which only decoding can find.
    const copyable = file && index < joinFrom && !hasForeignAdds && writer.canCopy(file);
    const newest = copyable ? greatestLong(file, group, "remove.deletionTimestamp") : undefined;
    if (!file || newest === undefined) keep((await tombstonesIn(section)).filter((it) => !removed.has(fileKey(it))));
    else if (newest > cutoff) await writer.copy(file, group);
  }
  keep(added);
  if (pending.length > 0) writer.write(pending, MOST_TOMBSTONES);
}

/**
 * A tombstone only keeps its files from vacuum. Each new deletion vector leaves one, tens for each commit, and most
 * name nothing that is not live or in a newer tombstone.
 */
function withoutRedundant(tombstones: Remove[], live: Add[]): Remove[] {
  const filesOf = ({ path, deletionVector: vector }: Add | Remove): string[] =>
    vector && vector.storageType !== "i" ? [path, `\0${vector.pathOrInlineDv}`] : [path];
  const held = new Set(live.flatMap(filesOf));
  const newestFirst = tombstones.toSorted((a, b) => (b.deletionTimestamp ?? 0) - (a.deletionTimestamp ?? 0));
  const needed = newestFirst.filter((remove) => {
    const { size } = held;
    for (const file of filesOf(remove)) held.add(file);
    return held.size > size;
  });
  return needed.reverse();
}

/** A group is joined only with as many rows as it has, so groups stay few and a tombstone is encoded only a few times. */
function firstToJoin(sections: Section[], added: number): number {
  let first = sections.length;
  for (let rows = added; first > 0; first--) {
    const previous = sections[first - 1].rows;
    if (previous >= FEWEST_TOMBSTONES && (previous > rows || previous + rows > MOST_TOMBSTONES)) break;
    rows += previous;
  }
  return first;
}
