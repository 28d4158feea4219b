/**
 * A first load that is under way: its manifest, and a receipt for each range that is written. Both are in the state
 * folder. The data files are in the table's folder already, where no reader and no vacuum looks before there is a log.
 */

import { posix } from "node:path";
import { forEachLimited } from "../concurrency.js";
import type { Add } from "../delta/log/actions.js";
import { readCommit } from "../delta/log/files.js";
import { decodePath } from "../delta/log/paths.js";
import { loadSnapshot } from "../delta/log/snapshot.js";
import type { TableDefinition } from "../delta/schema/definition.js";
import { digest } from "../digest.js";
import type { Cost } from "../postgres/meter.js";
import type { TextRow } from "../query/key-sql.js";
import type { Tally } from "../query/replacements.js";
import type { Entry, Storage } from "../storage/storage.js";
import type { Cursor } from "./state.js";
import { stateFolder } from "./state.js";
import { upgradeLoadCursor } from "./upgrade.js";

const FORMAT = 2;
const MANIFEST = "manifest.json";
const REQUESTS_AT_ONCE = 16;

export interface Manifest {
  /** Tells this load from an earlier one of the same table. It is in the name of every receipt and data file. */
  id: string;
  /** As `State.source`. */
  source: string;
  /** Where the load stands in the slot. Every range is read under a later snapshot. */
  state: Cursor;
  /** A digest of the columns and partitions that the files are written for. */
  layout: string;
  /** The first key of each range but the first, ascending. */
  bounds: TextRow[];
  /** An estimate of the rows' size before compression. */
  bytes: number;
  /** Range `n` belongs to part `(firstPart + n) % parts`. */
  parts: number;
  firstPart: number;
}

export interface Receipt {
  /** Its files are durable. */
  files: Add[];
  rows: number;
  replaced: Tally[];
  cost?: Cost;
  /** If it was read on a replica, how far that had replayed by the end. */
  replayed?: string;
}

/** All of a load's ranges, ready for its last step. */
export interface StagedFiles {
  receipts: Receipt[];
  /** What they were written for. */
  definition: TableDefinition;
}

/** One table's manifest and receipts. Only the holder of the slot's lock writes or removes a manifest. */
export class ManifestStore {
  /** The table's own folder. */
  readonly table: Storage;
  readonly #folder: Storage;

  constructor(lake: Storage, slot: string, table: string) {
    this.table = lake.at(table);
    this.#folder = loadsFolder(lake, slot).at(table);
  }

  /** Undefined if there is none, or none that can be believed. */
  async read(): Promise<Manifest | undefined> {
    const { format, content } = unseal<Manifest>(await this.#folder.read(MANIFEST)) ?? {};
    return content && format !== FORMAT ? { ...content, state: upgradeLoadCursor(content.state) } : content;
  }

  write(manifest: Manifest): Promise<void> {
    return this.#folder.put(MANIFEST, seal(manifest));
  }

  /** By range. A receipt that is damaged, or whose files are not all there, is removed, so its range is read again. */
  async receipts({ id }: Manifest): Promise<Map<number, Receipt>> {
    const receipts = new Map<number, Receipt>();
    const paths = (await this.#paths()).filter((path) => path.startsWith(`${id}-`));
    if (paths.length === 0) return receipts;
    // Listed second, since a range's files are written before its receipt.
    const files = await this.#dataFiles(id);
    await forEachLimited(paths, REQUESTS_AT_ONCE, async (path) => {
      const receipt = unseal<Receipt>(await this.#folder.read(path))?.content;
      if (!receipt?.files.every((file) => files.get(nameOf(file))?.size === file.size)) await this.#folder.delete(path);
      else receipts.set(Number.parseInt(path.slice(id.length + 1), 10), receipt);
    });
    return receipts;
  }

  /** The first receipt of a range stands, and is returned. The files of any other go when the load is removed. */
  async addReceipt({ id }: Manifest, range: number, receipt: Receipt): Promise<Receipt> {
    const path = `${id}-${range}.json`;
    if (await this.#folder.putIfAbsent(path, seal(receipt))) return receipt;
    return unseal<Receipt>(await this.#folder.read(path))?.content ?? receipt;
  }

  /** Ends the load, whether it was committed or cannot be resumed. */
  async remove(): Promise<void> {
    const id = (await this.read())?.id;
    // The manifest goes first, so that nothing resumes a load that has lost files. This marker keeps the id till then.
    if (id) await this.#folder.put(`${id}-ended`, new Uint8Array());
    await this.#folder.delete(MANIFEST);
    const ids = (await this.#paths()).flatMap((path) => /^[0-9a-f]+(?=-)/.exec(path) ?? []);
    for (const ended of new Set(ids)) await this.removeLeftovers(ended);
  }

  /** Removes what a load that has ended left behind, except the files that it committed. */
  async removeLeftovers(id: string): Promise<void> {
    const files = await this.#dataFiles(id);
    const first = await readCommit(this.table, 0);
    // Once clean-up has taken the first commit, only vacuum knows which files old versions need.
    if (first || !(await loadSnapshot(this.table))) {
      const committed = new Set(first?.flatMap(({ add }) => (add ? nameOf(add) : [])));
      const unused = [...files].filter(([name]) => !committed.has(name));
      await forEachLimited(unused, REQUESTS_AT_ONCE, ([, { path }]) => this.table.delete(path));
    }
    const receipts = (await this.#paths()).filter((path) => path.startsWith(`${id}-`));
    await forEachLimited(receipts, REQUESTS_AT_ONCE, (path) => this.#folder.delete(path));
  }

  async #paths(): Promise<string[]> {
    const paths: string[] = [];
    for await (const { path } of this.#folder.list("")) paths.push(path);
    return paths;
  }

  /** A load's data files, by name. */
  async #dataFiles(id: string): Promise<Map<string, Entry>> {
    const files = new Map<string, Entry>();
    for await (const file of this.table.list("", { recursive: true })) {
      const name = posix.basename(file.path);
      if (name.startsWith(`part-${id}-`)) files.set(name, file);
    }
    return files;
  }
}

/** The tables that may have a load under way, or the leftovers of one. */
export function stagedTables(lake: Storage, slot: string): Promise<string[]> {
  return loadsFolder(lake, slot).folders();
}

/** The manifests of the loads under way, by table. */
export async function readLoads(lake: Storage, slot: string): Promise<Map<string, Manifest>> {
  const loads = new Map<string, Manifest>();
  await forEachLimited(await stagedTables(lake, slot), REQUESTS_AT_ONCE, async (table) => {
    const manifest = await new ManifestStore(lake, slot, table).read();
    if (manifest) loads.set(table, manifest);
  });
  return loads;
}

/** Removes the loads of all tables but those to `keep`. */
export async function removeLoads(lake: Storage, slot: string, keep: string[] = []): Promise<void> {
  for (const table of await stagedTables(lake, slot))
    if (!keep.includes(table)) await new ManifestStore(lake, slot, table).remove();
}

function loadsFolder(lake: Storage, slot: string): Storage {
  return lake.at(`${stateFolder(slot)}/ranges`);
}

function nameOf({ path }: Add): string {
  return posix.basename(decodePath(path));
}

function seal(content: Manifest | Receipt): Buffer {
  return Buffer.from(`${JSON.stringify({ format: FORMAT, content, seal: digest(content) })}\n`);
}

function unseal<T>(bytes: Buffer | undefined): { format: number; content: T } | undefined {
  try {
    const { format, content, seal } = JSON.parse(String(bytes));
    return format <= FORMAT && seal === digest(content) ? { format, content } : undefined;
  } catch {
    return undefined;
  }
}
