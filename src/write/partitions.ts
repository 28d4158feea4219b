/**
 * The step for partitions that came or went: it reads those that are new or back, and deletes what else the lost ones
 * held. No other row can differ, since a row enters or leaves a kept partition only by a change that the slot shows.
 */

import { KeysUnknown } from "../capture/keys-unknown.js";
import { readPartitions } from "../postgres/catalog/partitions.js";
import { readable } from "../postgres/sql.js";
import type { Analysis } from "../query/analysis.js";
import { lostPartitions } from "../query/lost-partitions.js";
import { partitionsChanged, unseenPartitions } from "../query/migrations.js";
import { firstWithRows, type PartitionReads, readsOf } from "../query/partition-rows.js";
import type { QueryReader } from "../query/reader.js";
import { partitionScope, whyUnplaced } from "./partition-scope.js";
import type { ScopeStep } from "./scope.js";

/** Adds the decoded inserts, and all rows of the new `partitions`, which the slot may not have seen. */
export interface AppendStep {
  kind: "append";
  partitions?: PartitionReads;
}

export async function partitionSteps(
  before: Analysis | undefined,
  reader: QueryReader,
): Promise<(ScopeStep | AppendStep)[]> {
  const { analysis, connection } = reader;
  if (!before || analysis.union || !partitionsChanged(before, analysis)) return [];
  const unseen = unseenPartitions(before, analysis).filter(({ kind }) => kind !== "p");
  const oids = analysis.partitioning ? analysis.relations.map(({ oid }) => oid) : [];
  const tree = await readPartitions(connection, oids);
  const scope = lostPartitions(before, analysis).length > 0 ? partitionScope(reader, before, tree) : undefined;

  // Nothing is deleted, so the new rows need not be told from the others.
  if (analysis.appends && analysis.partitioning && !scope)
    return [{ kind: "append", partitions: await readsOf(reader, unseen, tree) }];

  // With no key, a row is known by its values, so those must differ from the rows of every other partition.
  const root = analysis.partitioning && tree.get(analysis.partitioning.root);
  const tellsRows =
    analysis.key.length > 0 || (root?.strategy && [...tree.values()].every((it) => !whyUnplaced(reader, it)));
  const filled = root && tellsRows ? undefined : await firstWithRows(connection, unseen);
  if (filled) {
    throw new KeysUnknown({
      reason: `the new partition ${readable(filled)} has rows, which the slot may not have seen`,
      remedy: "Create partitions ahead of their rows, with a sync in between.",
    });
  }
  const partitions = root && tellsRows ? await readsOf(reader, unseen, tree) : undefined;
  return partitions || scope ? [{ kind: "scope", condition: partitions ? "true" : "false", partitions, scope }] : [];
}
