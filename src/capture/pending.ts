/** What the slot holds for one table: the values that its follow rules ask for, and nothing else. */
import type { TableState } from "../pipeline/state.js";
import type { Rule } from "../query/follow.js";
import type { TextRow } from "../query/key-sql.js";
import type { Reason } from "../query/reason.js";
import { formatCount } from "../units.js";
import type { KeyPresence } from "./hidden-moves.js";

/** So many changed keys are always fetched by key, and more than `MOST_KEYS` never. */
export const FEWEST_KEYS = 10_000;
const MOST_KEYS = 500_000;
/** Fetching a row by its key costs about this many times reading it in a scan. */
const KEYED_COST = 4;
/** What a key costs on the heap, beside its text. */
const BYTES_PER_KEY = 64;

/** Postgres text cannot hold it, so it can stand for null. */
const NULL = "\0";

export class PendingChanges {
  /** Row changes in the tables that the query reads. */
  events = 0;
  /** Why the changed keys are not known, if they are not. */
  unknown: Reason | undefined;
  /** A TRUNCATE explains more than the change of catalog that comes with it. */
  truncated = false;
  bytes = 0;
  keys = 0;
  /** Kept only if an UPDATE may have hidden an old key. */
  presence: KeyPresence | undefined;
  readonly #values = new Map<Rule, Set<string>>();
  /** The values whose first change was an INSERT. */
  readonly #inserted = new Map<Rule, string[]>();

  add(rule: Rule, values: TextRow, inserted = false): void {
    const set = this.#values.get(rule) ?? new Set();
    const packed = values.length === 1 ? (values[0] ?? NULL) : JSON.stringify(values);
    const { size } = set;
    if (size === 0) this.#values.set(rule, set);
    if (set.add(packed).size === size) return;
    this.keys++;
    this.bytes += BYTES_PER_KEY + packed.length;
    if (!inserted || !rule.own) return;
    if (!this.#inserted.has(rule)) this.#inserted.set(rule, []);
    this.#inserted.get(rule)?.push(packed);
  }

  /** For when the lake may hold the changes so far already. */
  forgetInserts(): void {
    this.#inserted.clear();
  }

  insertedFirst(rule: Rule): TextRow[] {
    return unpack(rule, this.#inserted.get(rule) ?? []);
  }

  giveUp(reason: Reason): void {
    this.unknown ??= reason;
    this.#values.clear();
    this.presence = undefined;
    this.#inserted.clear();
    this.bytes = 0;
  }

  *byRule(): Generator<[Rule, TextRow[]]> {
    for (const [rule, set] of this.#values) yield [rule, unpack(rule, set)];
  }
}

function unpack(rule: Rule, all: Iterable<string>): TextRow[] {
  const single = rule.columns.length + (rule.link?.byTable ? 1 : 0) === 1;
  return [...all].map((packed) => (single ? [packed === NULL ? null : packed] : JSON.parse(packed)));
}

/** With more changed keys than this, comparing the whole table costs less. */
export function keyLimit(saved: TableState | undefined): number {
  // An aggregate has few rows, and still reads all those of its source.
  const rows = Math.max(saved?.rows ?? 0, ...Object.values(saved?.links ?? {}).map((link) => link.rows));
  return Math.max(FEWEST_KEYS, Math.min(MOST_KEYS, Math.floor(rows / KEYED_COST)));
}

export function tooManyKeys(limit: number): Reason {
  return { reason: `more than ${formatCount(limit)} keys changed, so comparing the whole table costs less` };
}
