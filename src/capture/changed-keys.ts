/** From the values that the slot gave to the keys of the lake's rows. */
import type { Batch } from "../columnar/batch.js";
import { qualified, subquery } from "../postgres/sql.js";
import { fromText } from "../postgres/types.js";
import type { Rule } from "../query/follow.js";
import type { Source } from "../query/reader.js";
import type { Reason } from "../query/reason.js";
import type { Job } from "../sync/job.js";
import { keyLimit, tooManyKeys, type Values } from "./changes.js";

export interface ChangedKeys {
  /** As the lake spells them; one may come twice. */
  keys: Batch;
  /** The SQL condition for their rows. */
  condition: string;
  /** Whether a rule gave a null, so that the query may now return a row with no key. */
  sawNull: boolean;
  /** Whether Postgres may call a key equal to a row's that the lake spells otherwise. */
  loose: boolean;
}

/** Thrown when the keys turn out not to be known after all. */
export class KeysUnknown extends Error {
  readonly reason: Reason;

  constructor(reason: Reason) {
    super(reason.reason);
    this.reason = reason;
  }
}

export async function changedKeys(job: Job, source: Source): Promise<ChangedKeys> {
  const limit = keyLimit(job);
  let all: Values[] = [];
  let loose = false;
  for (const [rule, values] of job.changes.byRule()) {
    const keys = rule.lookup || rule.castFrom ? await lookUp(job, source, rule, values, limit) : values;
    if (keys.length > limit) throw new KeysUnknown(tooManyKeys(limit));
    all = all.concat(keys);
    loose ||= !rule.own && source.key.some((column) => !column.exact);
  }
  const whole = all.filter((key) => !key.includes(null));
  const keys = await source.lakeKeys(whole);
  if (!keys) throw new KeysUnknown({ reason: "a changed key holds a value that the lake has to replace" });
  return { keys, condition: source.hasKeyIn(whole), sawNull: whole.length < all.length, loose };
}

async function lookUp(
  { config, pipeline }: Job,
  { key }: Source,
  rule: Rule,
  values: Values[],
  limit: number,
): Promise<Values[]> {
  const names = (count: number): string[] => Array.from({ length: count }, (_, place) => `c${place}`);
  let sql = rule.lookup && config.follow[rule.lookup.entry][rule.lookup.index].lookup;
  if (!sql) {
    const typed = rule.castFrom?.map((type, place) => `c${place}::${qualified(type)}`);
    const arrays = key.map((_, place) => `$${place + 1}::text[]`);
    sql = `select ${typed?.join(", ")} from unnest(${arrays.join(", ")}) as t (${names(key.length).join(", ")})`;
  }
  const texts = key.map((column, place) => `${fromText(column, `c${place}`)}::text collate "C" as c${place}`);
  const given = rule.lookup ? values.concat(unpadded(values)) : values;
  const rows = await pipeline.session.main.query<Record<string, string | null>>(
    `select distinct ${texts.join(", ")} from ${subquery(sql)} as lookup (${names(key.length).join(", ")}) limit ${limit + 1}`,
    rule.columns.map((_, place) => given.map((row) => row[place])),
  );
  return rows.map((row) => Object.values(row));
}

/** A `char(n)` comes with its padding, which the text or varchar that it is joined to lacks. */
function unpadded(values: Values[]): Values[] {
  return values
    .filter((row) => row.some((value) => value?.endsWith(" ")))
    .map((row) => row.map((value) => value?.replace(/ +$/, "") ?? null));
}
