/**
 * A link index in the lake; query/derive/link.ts says what it is for. It is a Delta table in the state's folder, and is
 * of use only while it shows the same snapshot as its lake table. So the state records its version with the table's,
 * and an index at any other version is never read.
 */
import { type Batch, combine, rowsOf, rowsWhere, take } from "../columnar/batch.js";
import { ABSENT, CellIndex } from "../columnar/cell-index.js";
import { textAt } from "../columnar/values.js";
import { retentionProperties } from "../delta/log/properties.js";
import type { Snapshot } from "../delta/log/snapshot.js";
import { keyFilter } from "../delta/merge/key-filter.js";
import { DataFile } from "../delta/read/data-file.js";
import { layoutFor, type TableDefinition } from "../delta/schema/definition.js";
import { digest } from "../digest.js";
import { hasCode } from "../errors.js";
import type { Connection } from "../postgres/connection.js";
import { printed } from "../postgres/types.js";
import type { QueryColumn } from "../query/columns.js";
import { constantsOf } from "../query/derive/concealed.js";
import { type Link, linkFilters, linkSelect, SALT_SETTING, valueSql } from "../query/derive/link.js";
import { callsVolatile } from "../query/derive/run-lookup.js";
import { hasKeyIn, type TextRow, valuesTable } from "../query/key-sql.js";
import { QueryReader } from "../query/reader.js";
import { selectOf } from "../query/select.js";
import { linkRetentionMs } from "../state/link-folder.js";
import { secretFor } from "../state/secret.js";
import { PIPELINE_PROPERTY, SOURCE_PROPERTY } from "../tables/definition.js";
import { LakeTable } from "../tables/lake-table.js";
import type { PreparedTable } from "../tables/prepare.js";

/** How the rows with some keys differ between the index and the source. */
export interface LinkChanges {
  /** The rows on either side. */
  rows: TextRow[];
  /** Keys of the source, among which are all whose rows the index must change. */
  outdated: TextRow[];
}

/** An index that is to hold less, or whose salt is another, gets another folder, so that none of its old files remains. */
export function linkId(link: Link, salt = ""): string {
  const { table, columns, keyColumns } = link;
  const key = [...columns.keys()].slice(0, keyColumns);
  const names = columns.map(({ name, source }) => [name, source]);
  return digest([table, names, key, ...linkFilters(link), ...(salt ? [salt] : [])]);
}

export class LinkIndex {
  /** Its folder, and its name in the state. */
  readonly id: string;
  readonly link: Link;
  readonly definition: TableDefinition;
  readonly lake: LakeTable;
  /** Reads the index's rows from the source table. */
  readonly reader: QueryReader;

  /** The source's key, which the index may hold as a hash. */
  readonly sourceKey: QueryColumn[];

  /**
   * For use within the connection's transaction. Undefined if the state describes an index that the query cannot have
   * given, or if there is no secret for its digests.
   */
  static async open(table: PreparedTable, link: Link, connection: Connection): Promise<LinkIndex | undefined> {
    if (link.columns.some(({ digestOf }) => digestOf)) {
      // The text of a key may depend on the zone. A machine that can keep no secret does without digests.
      const purpose = [table.definition.properties[PIPELINE_PROPERTY], table.config.name, connection.timeZone];
      const salt = await secretFor(purpose).catch(() => undefined);
      if (!salt) return undefined;
      await connection.query("select set_config($1, $2, true)", [SALT_SETTING, salt]);
      return new LinkIndex(table, link, connection, linkSelect(link, new Map()), salt);
    }
    const { config, analysis } = table;
    const computed = link.columns.flatMap(({ term }) => term ?? []);
    if (await callsVolatile(connection, computed)) return undefined;
    const constants = await constantsOf(
      { connection, analysis, sql: selectOf(config, analysis.origin) },
      linkFilters(link),
    );
    return constants && new LinkIndex(table, link, connection, linkSelect(link, constants));
  }

  private constructor(table: PreparedTable, link: Link, connection: Connection, query: string, salt = "") {
    const { config, analysis, definition, links, saved } = table;
    const { columns } = link;
    const key = [...columns.keys()].slice(0, link.keyColumns);
    const [source, slot] = [definition.properties[SOURCE_PROPERTY], definition.properties[PIPELINE_PROPERTY]];
    this.id = linkId(link, salt);
    this.sourceKey = key.map((index) => columns[index].hashOf ?? columns[index]);
    this.link = link;
    // The query may show an excluded column under another name, and only the key's bounds are of use here.
    const hidden = config.statistics?.exclude;
    const excluded = columns.filter(({ name }, index) => hidden && (index >= link.keyColumns || hidden.includes(name)));
    this.definition = {
      fields: columns.map(({ lakeName, type }) => ({ name: lakeName, type })),
      key: key.map((index) => columns[index].lakeName),
      partitionBy: [],
      fileSize: definition.fileSize,
      deletionVectors: definition.deletionVectors,
      changeFeed: false,
      excludedStatistics: excluded.map(({ lakeName }) => lakeName),
      checksumColumn: "_checksum",
      ingestedAtColumn: "_ingested_at",
      properties: {
        ...retentionProperties(linkRetentionMs(config)),
        [SOURCE_PROPERTY]: source,
        [PIPELINE_PROPERTY]: slot,
      },
    };
    this.lake = new LakeTable(links.at(this.id), { source, slot, adopt: true }, saved?.links?.[this.id]);
    this.reader = new QueryReader(connection, {
      config: { ...config, query },
      analysis: { ...analysis, origin: undefined, columns, key, partitionBy: [], combinesRows: undefined },
    });
  }

  /** The version that the state records; undefined if the index is missing, damaged or at another one. */
  async recorded(): Promise<Snapshot | undefined> {
    try {
      const { snapshot, drift } = await this.lake.load();
      return drift ? undefined : snapshot;
    } catch (error) {
      if (hasCode(error, "DAMAGED_FILE")) return undefined;
      throw error;
    }
  }

  /** Undefined if the index cannot be trusted. */
  async changes(keys: TextRow[]): Promise<LinkChanges | undefined> {
    const before = await this.#storedRows(await this.#ownKeys(keys));
    if (!before) return undefined;
    const after = await this.#textRows(this.rowsWithKeys(keys));
    const differing = [
      ...[...before].filter(([text]) => !after.has(text)),
      ...[...after].filter(([text]) => !before.has(text)),
    ];
    return {
      rows: [...new Map([...before, ...after]).values()],
      outdated:
        this.#isHashed() && differing.length > 0
          ? keys
          : differing.map(([, row]) => row.slice(0, this.link.keyColumns)),
    };
  }

  /** For each key of a hashed index, whether the source has that row as the index does. Undefined as for `changes`. */
  async areUnchanged(keys: TextRow[]): Promise<boolean[] | undefined> {
    const hashes = await this.#ownKeys(keys);
    const before = await this.#storedRows(hashes);
    if (!before) return undefined;
    const same = [...(await this.#textRows(this.rowsWithKeys(keys)))].filter(([text]) => before.has(text));
    const unchanged = new Set(same.map(([, row]) => row.slice(0, this.link.keyColumns).join()));
    return hashes.map((hash) => unchanged.has(hash.join()));
  }

  /** What the index must hold for these keys of the source. */
  rowsWithKeys(keys: TextRow[]): AsyncIterable<Batch> {
    return this.reader.rows(hasKeyIn(this.sourceKey, keys));
  }

  /** Keys of the source as the index stores them. Undefined if one has no exact form there. */
  async lakeKeys(keys: TextRow[]): Promise<Batch | undefined> {
    return this.reader.lakeKeys(await this.#ownKeys(keys));
  }

  /** Keys of the source as those of the index, in the same order. */
  async #ownKeys(keys: TextRow[]): Promise<TextRow[]> {
    if (!this.#isHashed()) return keys;
    const values = this.link.columns
      .slice(0, this.link.keyColumns)
      .map((it, place) => `${printed(valueSql(it))} as c${place}`);
    const rows = await this.reader.connection.query<Record<string, string>>(
      `select ${values.join(", ")} from ${valuesTable(this.sourceKey, keys)}`,
    );
    return rows.map((row) => Object.values(row));
  }

  async #storedRows(ownKeys: TextRow[]): Promise<Map<string, TextRow> | undefined> {
    const snapshot = await this.recorded();
    const lakeKeys = snapshot && (await this.reader.lakeKeys(ownKeys));
    if (!snapshot || !lakeKeys) return undefined;
    return this.#textRows(this.#stored(snapshot, lakeKeys)).catch((error) => {
      if (!hasCode(error, "DAMAGED_FILE")) throw error;
      return undefined;
    });
  }

  #isHashed(): boolean {
    return this.link.columns.some(({ hashOf }) => hashOf);
  }

  async *#stored(snapshot: Snapshot, keys: Batch): AsyncGenerator<Batch> {
    const layout = layoutFor(this.definition);
    const { key, columns } = this.reader.analysis;
    const [wanted, mayHold] = [new CellIndex(combine(keys)), keyFilter(layout, key, keys)];
    for (const add of snapshot.files) {
      const file = new DataFile({ storage: this.lake.storage, snapshot, layout }, add);
      if (!mayHold(file)) continue;
      const groups = file.scan([...columns.keys()], (group) => mayHold(file, group));
      for await (const { start, rows, columns: batch } of groups) {
        const cells = combine(batch.slice(0, key.length));
        const isWanted = (row: number): boolean => wanted.find(cells, row) !== ABSENT && !file.deleted.has(start + row);
        yield take(batch, rowsWhere(rows, isWanted));
      }
    }
  }

  /** Each row under its own JSON. */
  async #textRows(batches: AsyncIterable<Batch>): Promise<Map<string, TextRow>> {
    const rows = new Map<string, TextRow>();
    for await (const batch of batches) {
      for (let row = 0; row < rowsOf(batch); row++) {
        const texts = this.link.columns.map(({ type }, index) => textAt(type, batch[index], row));
        rows.set(JSON.stringify(texts), texts);
      }
    }
    return rows;
  }
}
