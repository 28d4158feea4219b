/** What the slot holds for one table: the values that its follow rules ask for, and nothing else. */

import type { Rule } from "../query/follow.js";
import type { TextRow } from "../query/key-sql.js";
import type { Reason } from "../query/reason.js";
import type { Cursor } from "../state/state.js";
import { TemporaryFile } from "../storage/temporary-file.js";
import { formatCount } from "../units.js";
import type { KeyPresence } from "./hidden-moves.js";
import { InsertedRows } from "./inserted-rows.js";
import { KeySet, sizeOfAll } from "./key-set.js";

/** So many changed keys are always fetched by key. */
const FEWEST_KEYS = 10_000;
/** Fetching a row by its key costs about this many times reading it in a scan. */
export const KEYED_COST = 4;

export class PendingChanges {
  /** Row changes in the tables that the query reads. */
  events = 0;
  /** Why the changed keys are not known, if they are not. */
  unknown: Reason | undefined;
  /** A TRUNCATE explains more than the change of catalog that comes with it. */
  truncated = false;
  /** Whether changes from before the peek were added to it. */
  hasBacklog = false;
  /** Kept only if an UPDATE may have hidden an old key. */
  presence: KeyPresence | undefined;
  readonly #file = new TemporaryFile();
  /** For a table that appends. */
  inserts: InsertedRows = new InsertedRows(this.#file);
  readonly #values = new Map<Rule, KeySet>();
  /** The values whose first change was an INSERT; undefined once that cannot be told. */
  #inserted: Map<Rule, TextRow[]> | undefined = new Map();
  #users = 1;

  /** At most; see `KeySet.size`. */
  get keys(): number {
    return sizeOfAll(this.#values.values());
  }

  /** The heap that `spill` would free. */
  get bytes(): number {
    return [...this.#values.values()].reduce((sum, { bytes }) => sum + bytes, this.inserts.bytes);
  }

  add(rule: Rule, values: TextRow, inserted = false): void {
    if (!this.#valuesOf(rule).add(values)) return;
    if (!inserted || !rule.own || !this.#inserted) return;
    if (!this.#inserted.has(rule)) this.#inserted.set(rule, []);
    this.#inserted.get(rule)?.push(values);
  }

  /** For values whose order is not known. */
  addAll(rule: Rule, values: TextRow[]): Promise<void> {
    return this.#valuesOf(rule).addAll(values);
  }

  /** For when the lake may hold the changes so far already. */
  forgetInserts(): void {
    this.#inserted?.clear();
  }

  /** For when a backlog holds earlier changes, so that none of the peek's is known to be a key's first. */
  resume(): void {
    this.hasBacklog = true;
    this.#inserted = undefined;
  }

  insertedFirst(rule: Rule): TextRow[] {
    return this.#inserted?.get(rule) ?? [];
  }

  giveUp(reason: Reason): void {
    this.unknown ??= reason;
    this.inserts = new InsertedRows(this.#file);
    this.#values.clear();
    this.presence = undefined;
    this.#inserted = undefined;
  }

  /** For when the lake holds all the changes so far. */
  clear(): void {
    this.#values.clear();
    this.#inserted = new Map();
    this.inserts = new InsertedRows(this.#file);
    Object.assign(this, { events: 0, unknown: undefined, truncated: false, presence: undefined });
  }

  async spill(): Promise<void> {
    // It must stay in memory, and holds as much.
    if (this.presence) return this.giveUp(tooManyKeys(this.keys - 1));
    this.#inserted = undefined;
    for (const set of this.#values.values()) await set.spill();
    await this.inserts.spill();
  }

  async giveUpPast(limit: number): Promise<void> {
    if (await KeySet.exceed([...this.#values.values()], limit)) this.giveUp(tooManyKeys(limit));
  }

  byRule(): ReadonlyMap<Rule, KeySet> {
    return this.#values;
  }

  /** For keys that these changes lead to. It lasts as long as they do. */
  newSet(): KeySet {
    return new KeySet(this.#file);
  }

  /** Keeps the temporary file until one more `release`. */
  retain(): void {
    this.#users++;
  }

  async release(): Promise<void> {
    if (--this.#users === 0) await this.#file.close();
  }

  #valuesOf(rule: Rule): KeySet {
    const set = this.#values.get(rule) ?? this.newSet();
    if (set.size === 0) this.#values.set(rule, set);
    return set;
  }
}

/** With more changed keys than this, comparing the whole table costs less. */
export function keyLimit({ cursor }: { cursor: Cursor | undefined }): number {
  // An aggregate has few rows, and still reads all those of its source.
  const rows = Math.max(cursor?.rows ?? 0, ...Object.values(cursor?.links ?? {}).map((link) => link.rows));
  return Math.max(FEWEST_KEYS, Math.floor(rows / KEYED_COST));
}

export function tooManyKeys(limit: number): Reason {
  return { reason: `more than ${formatCount(limit)} keys changed, so comparing the whole table costs less` };
}
