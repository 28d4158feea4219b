import { utf8Text, type Value } from "../../parquet/foreign/exact.js";
import type { ValueReader } from "../../parquet/foreign/reader.js";
import type { RecordType } from "../../parquet/foreign/records.js";
import type { Storage } from "../../storage/storage.js";
import type { Action, Remove } from "./actions.js";
import { CHECKPOINT_SCHEMA } from "./checkpoint-schema.js";
import { missing } from "./damage.js";
import { type Checkpoint, LOG_FOLDER, readActions } from "./files.js";
import { openParquetFile } from "./parquet-file.js";
import { decodePath } from "./paths.js";

const COLUMNS = { ...CHECKPOINT_SCHEMA, sidecar: { path: "string" } } as const;

type Kind = keyof typeof COLUMNS;
type Row = Action & { sidecar?: { path: string } };

/** A row group of a checkpoint, or the whole of one in JSON. */
export interface Section {
  rows: number;
  read(kinds: Kind[]): Promise<Row[]>;
  /** Where it is stored, if it is a row group of nothing but tombstones. */
  tombstonesAt?: { file: ValueReader; group: number };
}

/** The state that a checkpoint holds. Its tombstones are only counted. */
export async function readCheckpoint(
  storage: Storage,
  checkpoint: Checkpoint,
): Promise<{ actions: Action[]; tombstones: number }> {
  const parts: Action[][] = [];
  let rows = 0;
  for await (const section of sectionsOf(storage, checkpoint)) {
    parts.push(await section.read(["protocol", "metaData", "txn", "domainMetadata", "add"]));
    rows += section.rows;
  }
  const actions = parts.flat();
  return { actions, tombstones: rows - actions.length };
}

/** Holds one row group in memory at a time. */
export async function* readTombstones(storage: Storage, checkpoint: Checkpoint): AsyncGenerator<Remove[]> {
  for await (const section of sectionsOf(storage, checkpoint)) yield await tombstonesIn(section);
}

export async function tombstonesIn(section: Section): Promise<Remove[]> {
  return (await section.read(["remove"])).flatMap(({ remove }) => remove ?? []);
}

/** Those of its parts, then those of the sidecar files that they name. */
export async function* sectionsOf(storage: Storage, checkpoint: Checkpoint): AsyncGenerator<Section> {
  const sidecars: string[] = [];
  for (const path of checkpoint.paths) {
    for (const section of await sectionsIn(storage, path)) {
      for (const { sidecar } of await section.read(["sidecar"])) if (sidecar) sidecars.push(sidecar.path);
      yield section;
    }
  }
  for (const path of sidecars) {
    yield* await sectionsIn(storage, `${LOG_FOLDER}/_sidecars/${decodePath(path).split("/").pop()}`);
  }
}

async function sectionsIn(storage: Storage, path: string): Promise<Section[]> {
  if (path.endsWith(".json")) {
    const actions = await readActions(storage, path);
    if (!actions) throw missing(storage, path);
    return [{ rows: actions.length, read: async (kinds) => actions.filter((it) => kinds.some((kind) => kind in it)) }];
  }
  const file = await openParquetFile(storage, path, { ignore: ["stats_parsed", "partitionValues_parsed"] });
  return file.rowGroups.map((rows, group) => {
    const onlyTombstones = file.fields.every(({ name }, column) => (name === "remove") !== file.isNull(group, column));
    return {
      rows,
      read: (kinds) => readRows(file, group, kinds),
      tombstonesAt: onlyTombstones ? { file, group } : undefined,
    };
  });
}

async function readRows(file: ValueReader, group: number, kinds: Kind[]): Promise<Row[]> {
  const rows: Row[] = [];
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
