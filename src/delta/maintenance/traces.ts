/** Searches all that a table's folder holds for the rows with one key: live files, older files and the log. */
import { safeColumnName } from "../../columnar/names.js";
import { asText, type CellValue } from "../../columnar/values.js";
import { hasCode, Pg2DeltaError } from "../../errors.js";
import type { Runtime } from "../../runtime.js";
import type { Storage } from "../../storage/storage.js";
import { readDeletionVector } from "../deletion-vectors/deletion-vector.js";
import type { Add } from "../log/actions.js";
import { readCommits } from "../log/files.js";
import { pathInTable } from "../log/paths.js";
import type { StructField } from "../log/schema.js";
import { loadSnapshot, type Snapshot } from "../log/snapshot.js";
import type { Condition } from "../read/rows.js";
import { scanFile } from "../read/scan.js";
import { mayHold } from "../read/statistics.js";
import { closingColumn, keepOf } from "../schema/keep.js";
import { parseValue, sameValue, type Value } from "../schema/value.js";
import { CUT_OPERATION, firstLogVersion, strayFiles } from "./erase.js";
import { fold, ListedFiles } from "./listed-files.js";
import { tableFiles } from "./vacuum.js";

/** One column of the key: its only value, or if it can be written in several ways, which of some texts are those. */
export type KeyPart = Condition | { field: StructField; spellings(texts: string[]): Promise<string[]> };

export interface Traces {
  /** The live files that hold the rows, each with their positions. A deletion vector may hide them. */
  live: Map<Add, number[]>;
  /** How many of those a reader sees, and how many of these are no past rows. */
  visible: number;
  current: number;
  /** `quoted`: a commit's reason has the key. `unknown`: the files that would tell are gone or unreadable. */
  found: "rows" | "quoted" | "unknown" | "nothing";
}

/** Changes nothing. Reads only the key's columns, of the files that statistics do not rule out. */
export async function findTraces(
  storage: Storage,
  snapshot: Snapshot,
  key: KeyPart[],
  { signal }: Runtime = {},
): Promise<Traces> {
  const traces: Traces = { live: new Map(), visible: 0, current: 0, found: "nothing" };
  for (const add of snapshot.files) {
    signal?.throwIfAborted();
    const { positions, closed } = await searchFile(storage, snapshot, add, key);
    if (positions.length === 0) continue;
    const hidden = new Set(add.deletionVector && (await readDeletionVector(storage, add.deletionVector)));
    const visible = positions.filter((position) => !hidden.has(position));
    traces.live.set(add, positions);
    traces.visible += visible.length;
    traces.current += visible.filter((position) => !closed.has(position)).length;
  }
  if (traces.live.size > 0) return { ...traces, found: "rows" };

  const { logged, unlogged, reasons, complete } = await readHistory(storage, snapshot, key);
  if (!complete) traces.found = "unknown";
  // No commit gives the partition or the columns of an unlogged file, so whatever it lacks may be the key.
  const stored = key.filter(({ field }) => !snapshot.metadata.partitionColumns.includes(field.name));
  const searches = [
    ...logged.map((add) => () => searchFile(storage, snapshot, add, key)),
    ...unlogged.map((add) => () => searchFile(storage, snapshot, add, stored, { nullMatches: true })),
  ];
  for (const search of searches) {
    signal?.throwIfAborted();
    try {
      if ((await search()).positions.length > 0) return { ...traces, found: "rows" };
    } catch (error) {
      if (!isUnreadable(error)) throw error;
      traces.found = "unknown";
    }
  }
  for (const reason of reasons) if (await quotesKey(reason, key)) return { ...traces, found: "quoted" };
  return traces;
}

/** A failure of the storage or of `spellings` is no reason to give up a history. */
function isUnreadable(error: unknown): boolean {
  return !(error instanceof Pg2DeltaError) || hasCode(error, "DAMAGED_FILE", "NOT_FOUND", "UNSUPPORTED_FEATURE");
}

async function searchFile(
  storage: Storage,
  snapshot: Snapshot,
  add: Add,
  key: KeyPart[],
  { nullMatches = false } = {},
): Promise<{ positions: number[]; closed: Set<number> }> {
  const [positions, closed] = [[] as number[], new Set<number>()];
  if (key.some((part) => "value" in part && !mayHold(snapshot, add, part.field, part.value)))
    return { positions, closed };
  // Single values first, since they leave fewer spellings to ask about.
  const parts = [...key].sort((a, b) => Number("value" in b) - Number("value" in a));
  const names = [...parts.map(({ field }) => field.name), closingColumn(keepOf(snapshot.metadata)) ?? []].flat();
  let first = 0;
  for await (const { rows, columns } of scanFile(storage, snapshot, add, names, { physical: true })) {
    let left = Array.from({ length: rows }, (_, row) => row);
    for (const [place, part] of parts.entries()) {
      const cells = left.map((row) => columns[place][row]);
      const matches = await matching(part, cells);
      left = left.filter((_, index) => matches[index] || (nullMatches && cells[index] === null));
    }
    for (const row of left) {
      positions.push(first + row);
      if (columns[parts.length]?.[row]) closed.add(first + row);
    }
    first += rows;
  }
  return { positions, closed };
}

async function matching(part: KeyPart, cells: Value[]): Promise<boolean[]> {
  if ("value" in part) return cells.map((cell) => sameValue(cell, part.value));
  const texts = cells.map((cell) => (cell === null ? null : asText(cell as CellValue)));
  const equal = new Set(await part.spellings([...new Set(texts.filter((text) => text !== null))]));
  return texts.map((text) => text !== null && equal.has(text));
}

/**
 * A reason can quote a key, from `--where` or from an error. Only whole values count: those in quotes, with the elements
 * of an array, and bare words if the column is named too.
 */
async function quotesKey(reason: string, key: KeyPart[]): Promise<boolean> {
  const quoted = [/(?<!\w)[eE]?'((?:[^']|'')*)'/g, /"([^"]*)"/g]
    .flatMap((pattern) => Array.from(reason.matchAll(pattern), ([, text]) => text.replaceAll("''", "'")))
    .flatMap((text) => [text, ...(/^\{(.*)\}$/s.exec(text)?.[1].split(/\s*,\s*/) ?? [])]);
  const words: string[] = reason.match(/-?[\p{L}\p{N}_]+(?:[.@+-][\p{L}\p{N}_]+)*/gu) ?? [];
  const names = [...quoted, ...words.flatMap((word) => word.split("."))].map((name) =>
    safeColumnName(name).toLowerCase(),
  );
  const given = key.filter((part) => !("value" in part) || part.value !== null);
  for (const part of given) {
    const texts = names.includes(part.field.name.toLowerCase()) ? [...quoted, ...words] : quoted;
    const cells = "value" in part ? texts.map((text) => parseValue(part.field.type, text) ?? null) : texts;
    if (!(await matching(part, cells)).includes(true)) return false;
  }
  return given.length > 0;
}

/**
 * The data files that are not live: those that the log once added, and those that no commit names. Change files need no
 * look, since their rows were in data files. It is `complete` if nothing else in the log can hold a value.
 */
async function readHistory(
  storage: Storage,
  snapshot: Snapshot,
  key: KeyPart[],
): Promise<{ logged: Add[]; unlogged: Add[]; reasons: Set<string>; complete: boolean }> {
  const first = await firstLogVersion(storage);
  const logged = new Map<string, Add>();
  const changeFiles = new Set<string>();
  const reasons = new Set<string>();
  const placeOf = (path: string): string => fold(pathInTable(storage, path) ?? path);
  const note = (add: Add): unknown => logged.set(placeOf(add.path), add);
  const shape = ({ schemaString, partitionColumns }: Snapshot["metadata"]): string => {
    const { fields }: Snapshot["schema"] = JSON.parse(schemaString);
    const types = key.map(({ field }) => fields.find(({ name }) => name === field.name)?.type);
    return JSON.stringify([types, partitionColumns]);
  };

  let complete = (await strayFiles(storage)).length === 0;
  for await (const { version, actions } of readCommits(storage, first, snapshot.version)) {
    const isCut = actions?.some(({ commitInfo }) => commitInfo?.operation === CUT_OPERATION);
    if (!actions || (version === first && version > 0 && !isCut)) complete = false;
    if (version === first && isCut) for (const add of (await loadSnapshot(storage, version))?.files ?? []) note(add);
    // An erasure was interrupted before it had deleted the older log.
    if (version > first && isCut) complete = false;
    for (const { add, cdc, metaData, commitInfo } of actions ?? []) {
      if (add) note(add);
      if (cdc) changeFiles.add(placeOf(cdc.path));
      if (metaData && shape(metaData) !== shape(snapshot.metadata)) complete = false;
      const { reason, predicate } = commitInfo?.operationParameters ?? {};
      for (const text of [reason, predicate]) if (text) reasons.add(String(text));
    }
  }
  const files = await tableFiles(storage, snapshot.metadata.partitionColumns);
  const listed = new ListedFiles(
    storage,
    files.map(({ path }) => path),
  );
  for (const add of [...snapshot.files, ...logged.values()]) listed.mark(add, "needed");
  const unlogged = files
    .filter(
      ({ path }, index) => path.endsWith(".parquet") && !listed.mayBeNeeded(index) && !changeFiles.has(fold(path)),
    )
    .map(({ path, size, modified }): Add => {
      const logPath = path.split("/").map(encodeURIComponent).join("/");
      return { path: logPath, size, modificationTime: modified, partitionValues: {}, dataChange: false };
    });
  for (const { path } of snapshot.files) logged.delete(placeOf(path));
  return { logged: [...logged.values()], unlogged, reasons, complete };
}
