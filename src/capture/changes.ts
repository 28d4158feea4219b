/** What the slot holds for each table: the values that its rules ask for, and nothing else. */
import type { Relation } from "../postgres/catalog/relations.js";
import type { Subscription, Tuple } from "../postgres/decoding/decoder.js";
import type { ChangeSink, Operation } from "../postgres/decoding/peek.js";
import { type Lsn, parseLsn } from "../postgres/lsn.js";
import { readable } from "../postgres/sql.js";
import type { Analysis } from "../query/analysis.js";
import type { Rule } from "../query/follow.js";
import type { Reason } from "../query/reason.js";
import type { Job } from "../sync/job.js";
import { formatCount } from "../units.js";

const FEWEST_KEYS = 10_000;
const MOST_KEYS = 500_000;
/** Fetching a row by its key costs about this many times reading it in a scan. */
const KEYED_COST = 4;
/** For all tables' keys together, reckoned as the heap counts them. */
const KEY_BYTES = 128 * 2 ** 20;
const BYTES_PER_KEY = 64;

/** Postgres text cannot hold it, so it can stand for null. */
const NULL = "\0";

export type Values = (string | null)[];

export class PendingChanges {
  /** Row events on the tables that the query reads. */
  events = 0;
  /** Why the changed keys are not known, if they are not. */
  unknown: Reason | undefined;
  /** A TRUNCATE explains more than the change of catalog that comes with it. */
  truncated = false;
  bytes = 0;
  keys = 0;
  readonly #values = new Map<Rule, Set<string>>();

  add(rule: Rule, values: Values): void {
    const set = this.#values.get(rule) ?? new Set();
    const packed = values.length === 1 ? (values[0] ?? NULL) : JSON.stringify(values);
    const { size } = set;
    if (size === 0) this.#values.set(rule, set);
    if (set.add(packed).size === size) return;
    this.keys++;
    this.bytes += BYTES_PER_KEY + packed.length;
  }

  giveUp(reason: Reason): void {
    this.unknown ??= reason;
    this.#values.clear();
    this.bytes = 0;
  }

  *byRule(): Generator<[Rule, Values[]]> {
    for (const [rule, set] of this.#values) {
      const single = rule.columns.length === 1;
      yield [rule, Array.from(set, (packed) => (single ? [packed === NULL ? null : packed] : JSON.parse(packed)))];
    }
  }
}

/** With more changed keys than this, comparing the whole table costs less. */
export function keyLimit({ saved }: Job): number {
  return Math.max(FEWEST_KEYS, Math.min(MOST_KEYS, Math.floor((saved?.rows ?? 0) / KEYED_COST)));
}

export function tooManyKeys(limit: number): Reason {
  return { reason: `more than ${formatCount(limit)} keys changed, so comparing the whole table costs less` };
}

/** The tables whose rows the query reads and logical decoding can see. */
export function decodedRelations({ relations }: Analysis): Relation[] {
  return relations.filter(({ kind, logged }) => kind === "r" && logged);
}

export function rulesFor({ rules }: Analysis, { oid }: Relation): Rule[] {
  return rules.filter((rule) => rule.relations.includes(oid));
}

export function subscriptionsOf(jobs: Job[]): Subscription[] {
  const byOid = new Map<number, Subscription>();
  for (const { analysis } of jobs) {
    for (const relation of decodedRelations(analysis)) {
      const wanted = rulesFor(analysis, relation).flatMap((rule) => rule.columns);
      const columns = [...new Set([...(byOid.get(relation.oid)?.columns ?? []), ...wanted])];
      byOid.set(relation.oid, { relation, columns });
    }
  }
  return [...byOid.values()];
}

/** Why any change to this source table leaves the keys unknown, if it does. */
export function unfollowed({ analysis, pipeline }: Job, relation: Relation): Reason | undefined {
  const name = readable(relation);
  if (analysis.key.length === 0) {
    return { reason: `${name} changed, and the table has no key`, remedy: "Add a primary key, or name a `key`." };
  }
  const rules = rulesFor(analysis, relation);
  if (rules.length === 0) {
    return { reason: `${name} changed, and has no follow rule`, remedy: `Add a rule for ${name} under \`follow\`.` };
  }
  const generated = (kind: string): string | undefined =>
    rules.flatMap((rule) => rule.columns).find((column) => relation.generated[column] === kind);
  const [virtual, stored] = [generated("v"), generated("s")];
  if (virtual !== undefined) {
    return {
      reason: `${name} changed, and its virtual column ${virtual} is not in the WAL`,
      remedy: "Follow a stored column.",
    };
  }
  if (stored === undefined || pipeline.config.source.plugin !== "pgoutput") return undefined;
  return {
    reason: `${name} changed, and pgoutput does not send its generated column ${stored}`,
    remedy: "Follow a plain column, or use plugin: test_decoding.",
  };
}

/** For a change that does not carry a value that a rule needs. */
export function missingValue(relation: Relation, column: string, operation: Operation): Reason {
  const name = readable(relation);
  if (operation === "insert" || relation.identity.includes(column)) {
    return {
      reason: `a change to ${name} came without its column ${column}`,
      remedy: "Follow a plain, published column.",
    };
  }
  return {
    reason: `a row of ${name} was ${operation}d, and the old value of ${column} is not in its replica identity`,
    remedy: `alter table ${name} replica identity full`,
  };
}

interface Route {
  job: Job;
  limit: number;
  unfollowed: Reason | undefined;
  /** Each rule, with the places of its columns in the subscription's tuples. */
  rules: [Rule, number[]][];
}

/** Hands each decoded change to the tables that it may affect. */
export class ChangeRouter implements ChangeSink {
  readonly #routes = new Map<Subscription, Route[]>();
  /** Tables that are ahead of the slot, as when another table's failure has held it back. */
  #ahead: { job: Job; lsn: Lsn }[];
  #bytes = 0;

  constructor(jobs: Job[], subscriptions: Subscription[]) {
    const byOid = new Map(subscriptions.map((subscription) => [subscription.relation.oid, subscription]));
    for (const subscription of subscriptions) this.#routes.set(subscription, []);
    for (const job of jobs) {
      for (const relation of decodedRelations(job.analysis)) {
        const subscription = byOid.get(relation.oid) as Subscription;
        const places = (rule: Rule): number[] => rule.columns.map((column) => subscription.columns.indexOf(column));
        const rules = rulesFor(job.analysis, relation).map((rule): [Rule, number[]] => [rule, places(rule)]);
        this.#routes
          .get(subscription)
          ?.push({ job, limit: keyLimit(job), unfollowed: unfollowed(job, relation), rules });
      }
    }
    this.#ahead = jobs.flatMap((job) => (job.saved ? { job, lsn: parseLsn(job.saved.lsn) } : []));
  }

  row(subscription: Subscription, operation: Operation, tuples: Tuple[]): void {
    for (const route of this.#routes.get(subscription) ?? []) {
      const { changes } = route.job;
      changes.events++;
      if (changes.unknown) continue;
      this.#bytes -= changes.bytes;
      const reason = route.unfollowed ?? this.#collect(route, subscription.relation, operation, tuples);
      if (reason) changes.giveUp(reason);
      this.#bytes += changes.bytes;
    }
  }

  unknown(subscription: Subscription, cause: "truncate" | "oversized"): void {
    const name = readable(subscription.relation);
    const reason =
      cause === "truncate" ? `${name} was emptied by TRUNCATE` : `a changed row of ${name} is too large to decode`;
    for (const { job } of this.#routes.get(subscription) ?? []) {
      job.changes.events++;
      job.changes.truncated ||= cause === "truncate" && !job.changes.unknown;
      this.#bytes -= job.changes.bytes;
      job.changes.giveUp({ reason });
    }
  }

  commit(end: Lsn): void {
    if (this.#ahead.length === 0) return;
    this.#ahead = this.#ahead.filter(({ lsn }) => end <= lsn);
    for (const { job } of this.#ahead) {
      this.#bytes -= job.changes.bytes;
      if (job.changes.events > 0) job.changes = new PendingChanges();
    }
  }

  #collect(
    { job, limit, rules }: Route,
    relation: Relation,
    operation: Operation,
    tuples: Tuple[],
  ): Reason | undefined {
    const { changes } = job;
    for (const [rule, places] of rules) {
      for (const tuple of tuples) {
        const values = places.map((place) => tuple[place]);
        const missing = values.indexOf(undefined);
        if (missing >= 0) return missingValue(relation, rule.columns[missing], operation);
        changes.add(rule, values as Values);
      }
    }
    if (changes.keys > limit) return tooManyKeys(limit);
    const crowded = this.#bytes + changes.bytes > KEY_BYTES && changes.keys > FEWEST_KEYS;
    return crowded ? tooManyKeys(changes.keys - 1) : undefined;
  }
}
