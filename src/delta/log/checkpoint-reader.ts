import { utf8Text, type Value } from "../../parquet/foreign/exact.js";
import type { RecordType } from "../../parquet/foreign/records.js";
import type { Storage } from "../../storage/storage.js";
import type { Action, Add, Remove } from "./actions.js";
import { CHECKPOINT_SCHEMA } from "./checkpoint-schema.js";
import { missing } from "./damage.js";
import { type Checkpoint, LOG_FOLDER, readActions } from "./files.js";
import { openParquetFile } from "./parquet-file.js";
import { decodePath, fileKey } from "./paths.js";

const COLUMNS = { ...CHECKPOINT_SCHEMA, sidecar: { path: "string" } } as const;

type Kind = keyof typeof COLUMNS;
type Row = Action & { sidecar?: { path: string } };

/** The state that a checkpoint holds, without its tombstones. */
export function readCheckpoint(storage: Storage, checkpoint: Checkpoint): Promise<Action[]> {
  return readKinds(storage, checkpoint, ["protocol", "metaData", "txn", "domainMetadata", "add"]);
}

/** The files that were removed and have not come back, as far as the snapshot's checkpoint remembers. */
export async function readTombstones(
  storage: Storage,
  snapshot: { checkpoint: Checkpoint | undefined; removed: Map<string, Remove>; files: Add[] },
): Promise<Remove[]> {
  const tombstones = new Map<string, Remove>();
  for (const { remove } of snapshot.checkpoint ? await readKinds(storage, snapshot.checkpoint, ["remove"]) : []) {
    if (remove) tombstones.set(fileKey(remove), remove);
  }
  for (const [key, remove] of snapshot.removed) tombstones.set(key, remove);
  for (const add of snapshot.files) tombstones.delete(fileKey(add));
  return [...tombstones.values()];
}

async function readKinds(storage: Storage, checkpoint: Checkpoint, kinds: Kind[]): Promise<Action[]> {
  const parts: Row[][] = [];
  for (const path of checkpoint.paths) parts.push(await readRows(storage, path, [...kinds, "sidecar"]));
  for (const { sidecar } of parts.flat()) {
    const name = sidecar && decodePath(sidecar.path).split("/").pop();
    if (name) parts.push(await readRows(storage, `${LOG_FOLDER}/_sidecars/${name}`, kinds));
  }
  return parts.flat();
}

async function readRows(storage: Storage, path: string, kinds: Kind[]): Promise<Row[]> {
  if (path.endsWith(".json")) {
    const actions = await readActions(storage, path);
    if (!actions) throw missing(storage, path);
    return actions.filter((action) => kinds.some((kind) => kind in action));
  }
  const file = await openParquetFile(storage, path, { ignore: ["stats_parsed", "partitionValues_parsed"] });
  const rows: Row[] = [];
  for (const group of file.rowGroups.keys()) {
    for (const kind of kinds) {
      const column = file.fields.findIndex((field) => field.name === kind);
      if (column < 0 || file.isNull(group, column)) continue;
      for (const value of await file.read(group, column)) {
        // Some writers store an absent action as a struct of nulls.
        if (value === null || Object.values(value).every((field) => field === null)) continue;
        const row: Row = { [kind]: fromStored(COLUMNS[kind], value) };
        if (row.txn) row.txn.version = (value as { version: bigint }).version;
        rows.push(row);
      }
    }
  }
  return rows;
}

/** A stored value as the JSON log would give it. */
function fromStored(type: RecordType, value: Value): unknown {
  if (type === "long") return Number(value);
  if (type === "map") return Object.fromEntries(value as [string, string][]);
  if (typeof type === "string") return value instanceof Uint8Array ? utf8Text(value) : value;
  const struct: Record<string, unknown> = {};
  for (const name in type) {
    const field = (value as Record<string, Value | undefined>)[name];
    if (field !== null && field !== undefined) struct[name] = fromStored(type[name], field);
  }
  return Object.keys(struct).length > 0 ? struct : undefined;
}
