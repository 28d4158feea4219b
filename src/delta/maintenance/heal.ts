/** Repairs what keeps other engines from finding the right rows in files written earlier, or by others. */
import { Bitmap } from "../../columnar/bitmap.js";
import type { Runtime } from "../../runtime.js";
import type { Storage } from "../../storage/storage.js";
import type { Add } from "../log/actions.js";
import { decodePath, escapeColumn, suitsVector } from "../log/paths.js";
import type { Snapshot } from "../log/snapshot.js";
import { relisted } from "../log/statistics-columns.js";
import { DataFile } from "../read/data-file.js";
import { lacksPartitionColumns } from "../schema/field-ids.js";
import { FILE_SUFFIX, layoutOf } from "../schema/layout.js";
import { Transaction } from "../transaction.js";
import { rewrite } from "../write/rewrite.js";

/**
 * Lists only the columns whose statistics are complete, and writes again the files that Polars or pyiceberg misreads. One commit that
 * changes no row; none if the table is sound.
 */
export async function heal(
  storage: Storage,
  snapshot: Snapshot,
  fileSize: number,
  runtime: Runtime,
): Promise<Snapshot> {
  const layout = layoutOf(snapshot, fileSize);
  const transaction = new Transaction(storage, snapshot, { dataChange: false });
  const metaData = relisted(snapshot);
  if (metaData) transaction.add({ metaData });
  await transaction.write(async () => {
    for (const add of snapshot.files) {
      const isSound = !isMisfiled(add, layout.partitionBy) && !lacksPartitionColumns(snapshot.metadata, add.path);
      if (isSound && (!add.deletionVector || suitsVector(add))) continue;
      runtime.signal?.throwIfAborted();
      await rewrite(transaction, layout, new DataFile({ storage, snapshot, layout }, add), { dropped: new Bitmap() });
    }
  });
  return transaction.commit({ operation: "REPAIR" }, runtime);
}

/** Whether we put it in a folder that spells its column's name otherwise. */
function isMisfiled({ path }: Add, partitionBy: string[]): boolean {
  const folders = path.endsWith(FILE_SUFFIX) ? decodePath(path).split("/") : [];
  return partitionBy.some(
    (column, depth) => folders[depth]?.includes("=") && !folders[depth].startsWith(`${escapeColumn(column)}=`),
  );
}
